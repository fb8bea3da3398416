"""Answering `ask` with the truth, as a labeller would."""

import numpy as np
from support import ask, save


def asked(project, count, *options):
    ask(project, "ask", "--count", count, "--output", file := project.folder / "ask.npz", *options)
    with np.load(file) as arrays:
        return dict(arrays)


def truth(found, stream):
    labels = {x.tobytes(): y for x, y in zip(stream["x"], stream["y"], strict=True)}
    return np.array([labels[x.tobytes()] for x in found["x"]])


def label_asked(project, stream, count, *options):
    found = asked(project, count, *options)
    answers = {"id": found["id"], "y": truth(found, stream)}
    return ask(project, "label", save(project.folder / "answers.npz", answers))


def estimate(project, domain):
    return next(each for each in ask(project, "metrics")["estimates"] if each["domain"] == domain)


def holds_truth(interval, value):
    return interval["low"] <= value <= interval["high"]


def width(interval):
    return interval["high"] - interval["low"]
