"""Labels that `suggest` chose against as many random ones, both under `recommended`.

Each model is scored on all nodes that it had no label for. Finished draws are kept in the output
folder, so that the same command resumes.
"""

import json
import shutil
import warnings
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.draws import KEYS, parser_for
from gsp_tune.config.space import dataset_from, load_space
from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.data.load import load_dataset
from gsp_tune.data.readers.label_files import CHOSEN
from gsp_tune.in_process import search_here
from gsp_tune.inference.average import load_predictor
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.suggestions import Suggestion, suggestions_for
from gsp_tune.metrics import calibration_error
from gsp_tune.record.folder import SweepFolder
from gsp_tune.retraining import TRIALS_AFTER_A_PORTFOLIO
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace

RANDOM_FOR_AN_ESTIMATE = 20
PANELS_IN_A_ROW = 4


@dataclass(frozen=True)
class Round:
    """The labels so far, and the model that they gave. Labels of one class give no model."""

    picks: list[Suggestion]
    given: Dataset
    folder: Path | None = None
    model: Predictor | None = None
    validation: float = np.nan


@dataclass(frozen=True)
class Loop:
    truth: Dataset
    seed: int
    scratch: Path

    def after(self, last: Round | None, count: int, n_random: int = 0) -> Round:
        """Labels that many more suggestions, and searches as `sweep` or `retrain` would."""
        last = last or Round([], self.truth.without_labels())
        picks = last.picks + suggestions_for(last.given, count, n_random, last.model, self.seed)
        given = self._labelled(picks)
        if len(given.classes) < 2:
            return Round(picks, given)
        folder = self.scratch / f"sweep-{len(list(self.scratch.glob('sweep-*')))}"
        given.bundle().write(path := folder / "data.safetensors")
        keys = KEYS | {"dataset": str(path)}
        if last.folder:
            keys |= {"search.start_from": str(last.folder)}
            keys |= {"search.trials": TRIALS_AFTER_A_PORTFOLIO}
        space = "recommended" if given.graph.task == "node" else "recommended-graphs"
        plan = Plan.of(load_space(space, keys), Inputs(Workspace.from_environment()))
        results = search_here(plan, SweepFolder(folder))
        (cell,), model = results.cells, load_predictor(results.model(None, None)[0])
        return Round(picks, given, folder, model, cell.roles["ensemble"].outcome.score or np.nan)

    def _labelled(self, picks: list[Suggestion]) -> Dataset:
        items = np.array([pick.item for pick in picks])
        is_known = self.truth.labels[items] != UNLABELLED
        present, renumbered = np.unique(self.truth.labels[items[is_known]], return_inverse=True)
        labels, chosen = np.full_like(self.truth.labels, UNLABELLED), None
        labels[items[is_known]] = renumbered
        if chosen_items := [pick.item for pick in picks if pick.origin == CHOSEN]:
            chosen = np.isin(np.arange(len(labels)), chosen_items) & (labels != UNLABELLED)
        classes = [self.truth.classes[label] for label in present]
        return replace(self.truth.without_labels(), labels=labels, classes=classes, chosen=chosen)

    def figures(self, ended: Round) -> dict[str, float]:
        """How its model does on the hidden labels, and what was claimed of it, in %."""
        hidden = (ended.given.labels == UNLABELLED) & (self.truth.labels != UNLABELLED)
        scores = ended.model.scores()[hidden] if ended.model else np.ones((hidden.sum(), 1))
        answers = np.array(ended.given.classes)[scores.argmax(1)]
        is_right = answers == np.array(self.truth.classes)[self.truth.labels[hidden]]
        accuracy, confidence = is_right.mean(), scores.max(1)
        figures = {
            "accuracy": accuracy,
            "classes found": len(ended.given.classes) / len(self.truth.classes),
            "validation - truth": ended.validation - accuracy,
            "calibration error": calibration_error(confidence, is_right),
        }
        if estimate := ended.model and ended.model.estimate:
            figures["estimate - truth"] = estimate.value - accuracy
            figures["interval holds it"] = estimate.low <= accuracy <= estimate.high
            for each in estimate.acceptable:
                accepted = is_right[confidence >= each.confidence]
                figures[f"precision at {each.precision:.0%}"] = accepted.mean()
        return {name: 100 * float(value) for name, value in figures.items()}

    def measured(self, counts: list[int]) -> list[dict]:
        """A row for each number of labels a class, and each way to come by them."""
        n_classes, rounds = len(self.truth.classes), {}
        for count in counts:
            rounds[count, "chosen"] = self.after(None, count * n_classes)
            rounds[count, "random"] = self.after(None, count * n_classes, count * n_classes)
        if {2, 5} <= {*counts}:
            second = self.after(rounds[2, "chosen"], (3 * n_classes + 1) // 2)
            rounds[5, "three rounds"] = self.after(second, 3 * n_classes // 2)
            more = RANDOM_FOR_AN_ESTIMATE
            rounds[5, "chosen and 20 random"] = self.after(rounds[5, "chosen"], more, more)
        return [
            {"graph": self.truth.name, "labels": count, "way": way} | self.figures(ended)
            for (count, way), ended in rounds.items()
        ]


def gains_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Each graph's accuracy with random labels, and each other way's gain ± its standard error."""
    groups = rows.groupby(["labels", "way", "graph"], sort=False)["accuracy"]
    means, errors, columns = groups.mean().sort_index(), groups.sem().sort_index(), {}
    for count, way in means.droplevel("graph").index.unique():
        gains, error = means[count, way], errors[count, way]
        if way != "random":
            gains, error = gains - means[count, "random"], np.hypot(error, errors[count, "random"])
        gains["mean"], error["mean"] = gains.mean(), np.sqrt((error**2).sum()) / len(error)
        columns[count, way] = gains.map("{:.1f}".format) + error.map(" ± {:.1f}".format)
    return pd.DataFrame(columns)


def draw_curves(rows: pd.DataFrame, path: Path) -> None:
    """Accuracy against labels, for each graph and on average."""
    panels = [("mean", rows), *rows.groupby("graph")]
    n_rows = -(-len(panels) // PANELS_IN_A_ROW)
    figure = Figure((11, 2.1 * n_rows + 0.4), layout="constrained")
    for place, (name, of_graph) in enumerate(panels, 1):
        ax = figure.add_subplot(n_rows, PANELS_IN_A_ROW, place, title=name, xscale="log")
        curves = of_graph.pivot_table("accuracy", "labels", "way")
        for way in ("chosen", "random"):
            ax.plot(curves[way], "o-", label=way)
        ax.set_xticks(curves.index, curves.index)
        ax.minorticks_off()
    figure.axes[0].legend(frameon=False)
    figure.supxlabel("labels, over the number of classes")
    figure.supylabel("accuracy, %")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = parser_for("labelling", __doc__)
    parser.set_defaults(labels=[2, 5, 10], seeds=range(70, 75))
    arguments, workspace, rows = parser.parse_args(), Workspace.from_environment(), []
    datasets = [load_dataset(dataset_from([spec], None), workspace) for spec in arguments.datasets]
    warnings.simplefilter("ignore")
    for seed, data in product(arguments.seeds, datasets):
        if not (path := arguments.out / f"{data.name}-{seed}.json").exists():
            shutil.rmtree(scratch := path.with_suffix(".running"), ignore_errors=True)
            scratch.mkdir(parents=True)
            if folds := data.folds:  # A split of its own may hide some labels.
                data = replace(data, labels=folds.labels, classes=folds.classes)
            path.write_text(json.dumps(Loop(data, seed, scratch).measured(arguments.labels)))
            shutil.rmtree(scratch)
        rows += json.loads(path.read_text())
    table = pd.DataFrame(rows)
    draw_curves(table, arguments.out / "labelling.png")
    by_way = table.drop(columns="graph").groupby(["labels", "way"])
    print(gains_table(table).to_string(), by_way.mean().round(1).T.to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
