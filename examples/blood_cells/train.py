"""Blood cells: find and count red cells, white cells and platelets in microscope photos."""

import numpy as np
from cells import BCCD, CLASSES, detect, heat_maps, read_part, score
from scipy.special import logit

from midge import Activation, Adam, BatchNormalization, Conv2D, MaxPool2D, Model, Normalization
from midge_desktop import quantize
from midge_desktop.data.pictures import read_picture
from midge_desktop.example import Example, run
from midge_desktop.training.augmentation import Lighting, Warp

HEIGHT, WIDTH = 72, 96
SIGMAS = 1.2, 1.5, 1.0  # of each class's Gaussian, in cells of the map
THRESHOLD = 0.4
CANDIDATES = np.arange(0.1, 0.75, 0.05)


def block(filters, **options):
    convolution = Conv2D(filters, 3, padding="same", use_bias=False, **options)
    return [convolution, BatchNormalization(), Activation("relu")]


def network() -> Model:
    layers = [
        Normalization(weights={"mean": 0, "scale": 1 / 255}),
        *block(8, strides=2),
        *block(12),
        MaxPool2D(2),
        *block(16),
        *block(16, dilation_rate=2),
        *block(16),
        Conv2D(len(CLASSES), 1, activation="sigmoid"),
    ]
    model = Model((HEIGHT, WIDTH, 3), layers, list(CLASSES.values()))
    model.layers[-1].weights["bias"][:] = logit(0.02)  # most of each map is empty
    model.settings["decision"] = {"peaks": THRESHOLD}
    return model


def train(example: Example, x: dict, boxes: dict) -> Model:
    model = network()
    y = {
        part: np.array([heat_maps(each, model.output_shape, SIGMAS) for each in boxes[part]])
        for part in ("train", "val")
    }
    example.fit(
        model,
        x["train"],
        y["train"],
        validation=(x["val"], y["val"]),
        epochs=20 if example.quick else 400,
        batch_size=16,
        optimizer=Adam(0.005, weight_decay=0.05),
        decay="cosine",
        patience=0,
        augment=[Warp(0.02, 0.03, mirror=True, flip=True), Lighting(0.1, 0.2, 0.05)],
    )
    return model


def balance(model: Model, x: np.ndarray, boxes: list[np.ndarray]) -> None:
    """Move each class's bias so that THRESHOLD falls where that class's F1 is best."""
    found = detect(model, x, CANDIDATES[0])
    kept = [[peaks[peaks[:, 3] >= least] for peaks in found] for least in CANDIDATES]
    for index in range(len(CLASSES)):
        f1 = np.array([score(each, boxes, index)["F1"] for each in kept])
        best = np.median(CANDIDATES[f1 >= f1.max() - 1])  # the top is often flat, or noisy
        model.layers[-1].weights["bias"][index] += logit(THRESHOLD) - logit(best)


def main(example: Example) -> None:
    folder, photos, boxes, x = example.data(BCCD), {}, {}, {}
    for part in "train", "val", "test":
        step = 3 if example.quick else 1
        photos[part], boxes[part] = (each[::step] for each in read_part(folder, part))
        x[part] = np.array([read_picture(path, HEIGHT, WIDTH) for path in photos[part]], np.float32)

    model = example.trained("cells", lambda: train(example, x, boxes))
    balance(model, x["val"], boxes["val"])
    small = quantize(model, x["train"], pixels=True)
    for part, title in ("val", "Validation"), ("test", "Test"):
        found = detect(small, x[part])
        rows = [
            {"cell": label} | score(found, boxes[part], index)
            for index, label in enumerate(model.labels)
        ]
        example.table(f"{title} photos, as int8", rows)
    example.costs({"cells": small})

    with example.picture(7, 2.7) as figure:
        for number, axes in enumerate(figure.subplots(1, 2)):
            axes.imshow(model.predict(x["test"][number]), extent=(0, 1, 1, 0))  # a colour a class
            axes.set(aspect=HEIGHT / WIDTH, xticks=[], yticks=[])
            for index, colour in enumerate(["salmon", "lime", "deepskyblue"]):
                truth, peaks = (a[a[:, 0] == index] for a in (boxes["test"][number], found[number]))
                axes.plot(truth[:, [1, 3, 3, 1, 1]].T, truth[:, [2, 2, 4, 4, 2]].T, colour, lw=0.7)
                axes.scatter(peaks[:, 1], peaks[:, 2], c=colour, edgecolors="black")

    example.results["counts"] = [np.bincount(f[:, 0].astype(int), minlength=3) for f in found[:5]]
    pixels = (x["test"][:5] - 128).astype(np.int8)
    example.run_on_board({"cells": small}, {"photos.bin": pixels.tobytes()})


if __name__ == "__main__":
    run(main)
