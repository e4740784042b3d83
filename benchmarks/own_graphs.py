"""`recommended` against simple baselines, and whether the figure that it says to expect comes true.

Each run gives the whole search a few labels a class, and scores its model on all other nodes.
"""

import numpy as np
import pandas as pd

from benchmarks.draws import KEYS, Draw, parser_for, runs
from benchmarks.simple import BASELINES, baselines
from gsp_tune.config.space import load_space
from gsp_tune.in_process import search_here
from gsp_tune.inference.average import load_predictor
from gsp_tune.record.folder import SweepFolder
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace

OF_THE_ESTIMATE = [
    "validation - truth",
    "estimate - truth",
    "|estimate - truth|",
    "interval holds it",
    "interval's width",
    "beats chance",
]


def measured(draw: Draw) -> dict[str, float]:
    space = load_space("recommended", KEYS | {"dataset": draw.saved()})
    plan = Plan.of(space, Inputs(Workspace.from_environment()))
    results = search_here(plan, SweepFolder(draw.folder))
    model, winner = (load_predictor(results.model(None, role)[0]) for role in (None, "winner"))
    (cell,), scores, estimate = results.cells, model.scores(), model.estimate
    # The estimate assumes the labels' shares of the classes, so the truth is weighed by those.
    truth = np.average(draw.recalls(scores.argmax(1)), weights=estimate.label_counts)
    of_the_estimate = (
        cell.roles[cell.predicting_role].outcome.score - truth,
        estimate.value - truth,
        abs(estimate.value - truth),
        estimate.low <= truth <= estimate.high,
        estimate.high - estimate.low,
        estimate.beats_chance,
    )
    others = baselines(draw.given) | {"winner": winner.scores().argmax(1)}
    figures = {name: draw.recalls(answers).mean() for name, answers in others.items()}
    return figures | draw.figures(scores) | dict(zip(OF_THE_ESTIMATE, of_the_estimate, strict=True))


def accuracy_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over the seeds. The best baseline is chosen by its figure on the hidden labels."""
    means = rows.groupby(["graph", "labels"], sort=False).mean()
    table, simple = means[["balanced accuracy", "winner", "calibration error"]], means[BASELINES]
    table = table.assign(simple=simple.max(axis=1))
    table["gain"] = table["balanced accuracy"] - table["simple"]
    mean = table.mean().to_frame(("mean", "")).T
    return pd.concat([table.assign(best=simple.idxmax(axis=1)), mean]).round(1).fillna("")


def estimate_table(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    groups = pd.concat([rows, rows.assign(**{by: "all"})]).groupby(by, sort=False)
    means = groups[OF_THE_ESTIMATE].mean().assign(runs=groups.size())
    return means.assign(**{"standard error": groups["estimate - truth"].sem()}).round(1).T


def main() -> None:
    rows = runs(parser_for("own_graphs", __doc__).parse_args(), measured)
    for table in (accuracy_table(rows), *(estimate_table(rows, by) for by in ("labels", "graph"))):
        print(table.to_string(), end="\n\n")


if __name__ == "__main__":
    main()
