"""What a text model or a labelled source adds to `recommended`, on the same draws of labels.

A dataset that has a `text_model` is run with and without it. With `--source`, it is run with that
source, with the source's labels shuffled, with an `--unrelated` source, and with none.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.draws import KEYS, Draw, parser_for, runs, shuffled
from gsp_tune.config.space import dataset_from, load_space
from gsp_tune.data.load import load_dataset
from gsp_tune.in_process import search_here
from gsp_tune.inference.average import load_predictor
from gsp_tune.record.folder import SweepFolder
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace

WITHOUT = "without"


def figures_of(draw: Draw, variant: str, keys: dict) -> dict[str, float]:
    draw = replace(draw, folder=draw.folder / variant)
    space = load_space("recommended", KEYS | keys | {"dataset": draw.saved()})
    plan = Plan.of(space, Inputs(Workspace.from_environment()))
    model = load_predictor(search_here(plan, SweepFolder(draw.folder)).model(None, None)[0])
    scores = model.scores()[:, [model.classes.index(name) for name in draw.data.classes]]
    figures = draw.figures(scores)
    if estimate := model.estimate:
        truth = np.average(draw.recalls(scores.argmax(1)), weights=estimate.label_counts)
        figures["interval holds"] = estimate.low <= truth <= estimate.high
    return {f"{name}: {variant}": value for name, value in figures.items()}


def measured(sources: dict[str, str], draw: Draw) -> dict[str, float]:
    figures = {}
    if draw.data.graph.texts:
        figures |= figures_of(draw, "text model", {})
    for variant, source in sources.items():
        figures |= figures_of(draw, variant, {"pretrain.dataset": source})
    if draw.given.learnable_classes:
        plain = replace(draw.given, graph=replace(draw.given.graph, texts=None), named_classes=None)
        schema = {key: part for key, part in plain.schema.items() if key != "text_model"}
        figures |= figures_of(replace(draw, given=replace(plain, schema=schema)), WITHOUT, {})
    return figures


def saved_sources(source: str | None, unrelated: str | None, out: Path) -> dict[str, str]:
    workspace, datasets = Workspace.from_environment(), {}
    for variant, spec in (("source", source), ("unrelated", unrelated)):
        if spec:
            datasets[variant] = load_dataset(dataset_from([spec], None), workspace)
    if source and unrelated:
        datasets["shuffled"] = shuffled(datasets["source"], seed=0)
    for variant, data in datasets.items():
        data.bundle().write(out / f"{variant}.safetensors")
    return {variant: str(out / f"{variant}.safetensors") for variant in datasets}


def table_of(rows: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Each variant's mean, and its gain over `WITHOUT` with the standard error over the draws."""
    prefix, by_cell = f"{figure}: ", [rows["graph"], rows["labels"]]
    values = rows.filter(regex=f"^{prefix}").rename(columns=lambda name: name.removeprefix(prefix))
    table = values.groupby(by_cell, sort=False).mean()
    for variant in values.columns.drop(WITHOUT) if WITHOUT in values else ():
        gains = (values[variant] - values[WITHOUT]).groupby(by_cell, sort=False)
        table[f"gain of {variant}"], table[f"± {variant}"] = gains.mean(), gains.sem()
    return table.round(1)


def main() -> None:
    parser = parser_for("knowledge", __doc__)
    parser.add_argument("--source", help="a labelled graph to pre-train on")
    parser.add_argument("--unrelated", help="a source that should not help")
    arguments = parser.parse_args()
    sources = saved_sources(arguments.source, arguments.unrelated, arguments.out)
    rows = runs(arguments, partial(measured, sources))
    for figure in ("accuracy", "balanced accuracy", "calibration error", "interval holds"):
        print(figure, table_of(rows, figure).to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
