"""Whether the figure that `recommended` says to expect is the one that comes true.

Each run gives the whole search a few labels a class, and scores its model on all other nodes. With
`--shuffled` the labels are dealt at random first, so that nothing can be learned. Finished runs are
kept in the output folder, so that the same command resumes.
"""

import argparse
import json
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.own_graphs import with_few_labels
from gsp_tune.config.space import dataset_from, load_space
from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.data.load import load_dataset
from gsp_tune.in_process import search_here
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.metrics import calibration_error, recalls
from gsp_tune.record.folder import SweepFolder
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace


def shuffled(data: Dataset, seed: int) -> Dataset:
    labels, known = data.labels.copy(), data.labels != UNLABELLED
    labels[known] = np.random.default_rng(seed).permutation(labels[known])
    return replace(data, labels=labels)


def measured(data: Dataset, count: int, seed: int, folder: Path) -> dict:
    given = with_few_labels(data, count, seed)
    given.bundle().write(path := folder / "data.safetensors")
    # The search's own seed stays, so that all draws of labels on a graph share its encoders.
    space = load_space("recommended", {"dataset": str(path), "controls": ["propagate", "logistic"]})
    plan = Plan.of(space, Inputs(Workspace.from_environment(), seals=False))
    results = search_here(plan, SweepFolder(folder))
    (cell,), model = results.cells, FittedModel.load(results.model(None, None)[0])
    hidden = (given.labels == UNLABELLED) & (data.labels != UNLABELLED)
    scores = model.predict().filter(regex="^score_").to_numpy()[hidden]
    labels, answers, estimate = data.labels[hidden], scores.argmax(1), model.estimate
    # The figure assumes the labels' shares of the classes, so the truth is weighed by those.
    truth = np.average(recalls(labels, answers), weights=estimate.label_counts)
    weights = np.array(estimate.label_counts)[labels] / np.bincount(labels)[labels]
    drawn = np.random.default_rng(0).choice(len(labels), 20_000, p=weights / weights.sum())
    figures = {
        "truth": truth,
        "validation - truth": cell.roles[cell.predicting_role].outcome.score - truth,
        "estimate - truth": estimate.value - truth,
        "|estimate - truth|": abs(estimate.value - truth),
        "interval holds it": estimate.low <= truth <= estimate.high,
        "interval's width": estimate.high - estimate.low,
        "beats chance": estimate.beats_chance,
        "estimate - unweighted truth": estimate.value - (answers == labels).mean(),
        "calibration error": calibration_error(scores.max(1)[drawn], (answers == labels)[drawn]),
    }
    return {"graph": data.name, "labels": count} | {k: 100 * float(v) for k, v in figures.items()}


def table(runs: pd.DataFrame, by: str) -> pd.DataFrame:
    groups = pd.concat([runs, runs.assign(**{by: "all"})]).drop(columns=["graph", "labels"])
    groups = groups.groupby([*runs[by], *["all"] * len(runs)], sort=False)
    means = groups.mean().assign(runs=groups.size())
    return means.assign(**{"standard error": groups["estimate - truth"].sem()}).round(1).T


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.estimate", description=__doc__)
    parser.add_argument("datasets", nargs="+", help="each a path, or a mapping as in a space")
    parser.add_argument("--labels", nargs="+", type=int, default=[3, 5, 20], help="of a class")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(30, 35))
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    arguments, runs, workspace = parser.parse_args(), [], Workspace.from_environment()
    datasets = [load_dataset(dataset_from([spec], None), workspace) for spec in arguments.datasets]
    warnings.simplefilter("ignore")
    for seed, data, count in product(arguments.seeds, datasets, arguments.labels):
        folder = arguments.out / f"{data.name}-{count}-{seed}{'-shuffled' * arguments.shuffled}"
        if not (path := folder / "measured.json").exists():
            labelled = shuffled(data, seed) if arguments.shuffled else data
            path.write_text(json.dumps(measured(labelled, count, seed, folder)))
        runs.append(json.loads(path.read_text()))
    for by in ("labels", "graph"):
        print(table(pd.DataFrame(runs), by).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
