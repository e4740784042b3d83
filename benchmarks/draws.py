"""Runs on labelled graphs of which only a few labels a class are given, and the rest are hidden.

Finished runs are kept in the output folder, so that the same command resumes.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from gsp_tune.config.space import dataset_from
from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.data.load import load_dataset
from gsp_tune.metrics import calibration_error, recalls
from gsp_tune.workspace import Workspace

# The search's own seed is the same for all draws on a graph, so that they share its encoders.
KEYS = {"seed": 40, "controls": ["propagate", "logistic"]}


@dataclass(frozen=True)
class Draw:
    data: Dataset
    given: Dataset
    folder: Path

    @classmethod
    def of(cls, data: Dataset, count: int, seed: int, folder: Path) -> "Draw":
        """Gives at most `count` labels of each class, and hides a fifth of it at least."""
        rng, labels = np.random.default_rng([seed, count]), np.full_like(data.labels, UNLABELLED)
        for label in range(len(data.classes)):
            members = rng.permutation(np.flatnonzero(data.labels == label))
            labels[members[: min(count, 4 * len(members) // 5)]] = label
        # As a split of its own, so that a sweep seals none of the labels that the baselines have.
        given = replace(data, labels=labels, parts=np.zeros_like(labels), folds=None)
        return cls(data, given, folder)

    def saved(self) -> str:
        self.given.bundle().write(path := self.folder / "data.safetensors")
        return str(path)

    @property
    def hidden(self) -> np.ndarray:
        return (self.given.labels == UNLABELLED) & (self.data.labels != UNLABELLED)

    def recalls(self, answers: np.ndarray) -> np.ndarray:
        return recalls(self.data.labels[self.hidden], answers[self.hidden])

    def figures(self, scores: np.ndarray) -> dict[str, float]:
        """How a model's scores for all nodes do on the hidden labels."""
        is_right = (scores.argmax(1) == self.data.labels)[self.hidden]
        return {
            "balanced accuracy": self.recalls(scores.argmax(1)).mean(),
            "accuracy": is_right.mean(),
            "calibration error": calibration_error(scores.max(1)[self.hidden], is_right),
        }


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    parser.add_argument("datasets", nargs="+", help="each a path, or a mapping as in a space")
    parser.add_argument("--labels", nargs="+", type=int, default=[3, 5, 20], help="of a class")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(40, 45))
    parser.add_argument("--shuffled", action="store_true", help="deal the labels at random first")
    parser.add_argument("--out", type=Path, required=True)
    return parser


def runs(arguments: argparse.Namespace, measure: Callable[[Draw], dict]) -> pd.DataFrame:
    """A row for each draw, with what `measure` returns for it, in %."""
    workspace, rows = Workspace.from_environment(), []
    datasets = [load_dataset(dataset_from([spec], None), workspace) for spec in arguments.datasets]
    warnings.simplefilter("ignore")
    for seed, data, count in product(arguments.seeds, datasets, arguments.labels):
        folder = arguments.out / f"{data.name}-{count}-{seed}{'-shuffled' * arguments.shuffled}"
        if not (path := folder / "measured.json").exists():
            dealt = shuffled(data, seed) if arguments.shuffled else data
            figures = measure(Draw.of(dealt, count, seed, folder))
            percents = {name: 100 * float(value) for name, value in figures.items()}
            path.write_text(json.dumps({"graph": data.name, "labels": count} | percents))
        rows.append(json.loads(path.read_text()))
    return pd.DataFrame(rows)


def shuffled(data: Dataset, seed: int) -> Dataset:
    labels, known = data.labels.copy(), data.labels != UNLABELLED
    labels[known] = np.random.default_rng(seed).permutation(labels[known])
    return replace(data, labels=labels)
