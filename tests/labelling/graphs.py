"""Graphs without labels, and a person who knows them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gsp_tune.data.graph import UNLABELLED
from tests.helpers import CLASSES, node_dataset, tables_of, write_graph

QUICK = {"views": "smoothed", "head": "prototypes", "method": "no-prompt", "epochs": 0}


def hiding(dataset, kept=()):
    labels = np.full_like(dataset.labels, UNLABELLED)
    labels[list(kept)] = dataset.labels[list(kept)]
    return replace(dataset, labels=labels)


def written(kept=(), dataset=None, name="g"):
    return str(write_graph(Path(name), tables=tables_of(hiding(dataset or node_dataset(), kept))))


def truth_of(ids):
    return [CLASSES[int(name[1:]) % 3] for name in ids]


def filled(sheet):
    return sheet.assign(label=truth_of(sheet["id"]))
