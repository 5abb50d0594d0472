"""Recognise a new wearer's gestures, learn from three of each, and recognise them again.

A line of a file is one gesture: its label, then x, y and z in g for each sample, at about 9 Hz.
"""

from array import array

import midge

model = midge.load("gestures.midge")


def gestures(path):
    with open(path) as file:
        for line in file:
            label, *values = line.split(",")
            values = array("f", map(float, values))
            yield label, [values[at : at + 3] for at in range(0, len(values), 3)]


def follow(samples):
    """Give the model all of a gesture but its last sample, which is returned."""
    model.reset()
    for sample in samples[:-1]:
        model.classify(sample)
    return samples[-1]


def examine(title):
    right = count = 0
    for label, samples in gestures("exam.csv"):
        right += model.labels[model.classify(follow(samples))] == label
        count += 1
    print(f"{title}: {right} of {count} right")


examine("before")
for done in range(6):
    model.learning_rate = 0.7**done
    for label, samples in gestures("lessons.csv"):
        model.learn(follow(samples), label)
model.save()
examine("after")
