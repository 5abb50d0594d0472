"""The BCCD photos as heat maps, and the scoring of a detector against their boxes."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from midge import Model
from midge.peaks import Peaks
from midge_desktop.example import Source
from midge_desktop.training import predict

COMMIT = "d272fb14cdff6e473fafeeeba32aba5f560e9e43"
BCCD = Source(
    "bccd", "BCCD/JPEGImages", [f"https://github.com/Shenggan/BCCD_Dataset/archive/{COMMIT}.zip"]
)
CLASSES = {"RBC": "red", "WBC": "white", "Platelets": "platelet"}
CORNERS = {"xmin": 640, "ymin": 480, "xmax": 640, "ymax": 480}


def read_part(folder: Path, part: str) -> tuple[list[Path], list[np.ndarray]]:
    """The photos of "train", "val" or "test", and the boxes of each."""
    names = (folder / f"BCCD/ImageSets/Main/{part}.txt").read_text("utf-8").split()
    photos = [folder / f"BCCD/JPEGImages/{name}.jpg" for name in names]
    return photos, [read_boxes(folder / f"BCCD/Annotations/{name}.xml") for name in names]


def read_boxes(path: Path) -> np.ndarray:
    """Rows of class, left, top, right and bottom, as shares of the photo. Empty boxes go."""
    rows = [
        [list(CLASSES).index(cell.findtext("name"))]
        + [float(cell.findtext(f"bndbox/{name}")) / size for name, size in CORNERS.items()]
        for cell in ElementTree.parse(path).iter("object")
    ]
    boxes = np.reshape(rows, (-1, 5))
    return boxes[(boxes[:, 3:] > boxes[:, 1:3]).all(axis=1)]


def heat_maps(boxes: np.ndarray, shape: Sequence[int], sigmas: Sequence[float]) -> np.ndarray:
    """For each class, a Gaussian at the centre of each box. `sigmas` count cells of the map."""
    maps = np.zeros(shape, np.float32)
    rows, columns = np.indices(shape[:2]) + 0.5
    for index, left, top, right, bottom in boxes:
        down, across = rows - shape[0] * (top + bottom) / 2, columns - shape[1] * (left + right) / 2
        plane, sigma = maps[..., int(index)], sigmas[int(index)]
        np.maximum(plane, np.exp((down**2 + across**2) / (-2 * sigma**2)), out=plane)
    return maps


def detect(model: Model, x: np.ndarray, threshold: float | None = None) -> list[np.ndarray]:
    """For each photo, rows of class, x, y and score, by the board's own peak finder."""
    peaks, found = Peaks(model, threshold), []
    for maps in predict(model, x):
        peaks.maps[:] = array("f", maps.ravel())
        peaks.find()
        found.append(np.reshape(list(peaks), (-1, 4)))
    return found


def score(found: list[np.ndarray], boxes: list[np.ndarray], index: int) -> dict[str, float]:
    """For one class. A hit is a peak inside a box, and no peak or box counts twice."""
    counts = []
    for peaks, truth in zip(found, boxes, strict=True):
        points, truth = peaks[peaks[:, 0] == index, None, 1:3], truth[truth[:, 0] == index]
        inside = ((truth[:, 1:3] <= points) & (points <= truth[:, 3:])).all(axis=2)
        hits = (maximum_bipartite_matching(csr_array(inside)) >= 0).sum()
        counts.append((hits, len(points), len(truth)))
    hits, called, labelled = np.sum(counts, axis=0).tolist()
    return {
        "precision": 100 * hits / max(called, 1),
        "recall": 100 * hits / max(labelled, 1),
        "F1": 200 * hits / max(called + labelled, 1),
        "count error": float(np.mean([abs(some - true) for _, some, true in counts])),
        "found": called,
        "labelled": labelled,
    }
