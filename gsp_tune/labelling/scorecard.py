"""How a fitted model does on labels that arrived after it was fitted."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any, Self

import numpy as np

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.graph import UNLABELLED, Dataset, relabelled
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.label_files import with_label_files
from gsp_tune.data.readers.tables import loosely
from gsp_tune.errors import GspTuneError
from gsp_tune.estimate import Acceptable, Estimate
from gsp_tune.inference.acceptance import PRECISIONS, acceptable_by
from gsp_tune.inference.assessment import wilson
from gsp_tune.inference.predictor import Predictor
from gsp_tune.metrics import calibration_error, score
from gsp_tune.report.confusion import Confusion
from gsp_tune.report.formats import TextTable, percent
from gsp_tune.wording import counted, listed

CONFIDENCE_STEPS = (0, 0.5, 0.7, 0.9, 1)


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard:
    """What `gsp_tune.score` returns. Print it for the findings and their tables."""

    n_labels: int
    """How many labels were scored."""
    accuracy: float
    low: float
    high: float
    """`low` and `high` are the ends of the accuracy's 95% interval."""
    balanced_accuracy: float
    calibration_error: float
    confusion: Confusion
    """Its `counts` has the true `classes` in rows, and the model's answers in columns."""
    acceptable: tuple[Acceptable, ...]
    """The confidence that gives 90% and 95% precision, as far as these labels can show that."""
    findings: list[str]
    tables: list[TextTable]

    @classmethod
    def of(
        cls, model: Predictor, data: Dataset, is_taught: np.ndarray, files: list[Any], **keys: Any
    ) -> Self:
        """Scores the model on the labels in `files`. `data` has only labels that it may spread."""
        later, notes = _later_labels(
            model, data, is_taught, DatasetKeys.of({"data": "", "labels": files, **keys})
        )
        items, task = np.flatnonzero(later.labels != UNLABELLED), data.graph.task
        labels, scores = later.labels[items], model.scores_of(data, np.arange(data.graph.n_items))
        answers, confidence = scores[items].argmax(1), scores[items].max(1)
        is_right = answers == labels
        accuracy, error = float(is_right.mean()), calibration_error(confidence, is_right)
        low, high = wilson(accuracy, len(items))
        counts = np.zeros((len(later.classes),) * 2)
        np.add.at(counts, (labels, answers), 1)
        confusion, balanced = (
            Confusion(counts, later.classes),
            score("balanced-accuracy", labels, answers),
        )
        acceptable = acceptable_by(confidence, ~is_right)

        measured = Estimate(accuracy, low, high, "accuracy", 0, [])
        findings = [
            f"On {counted(len(items), 'new label')} the model scores {measured}. With all classes "
            f"counting alike, it scores {percent(balanced)}.",
            *(
                [f"When it was fitted, it was expected to score {model.estimate}."]
                if model.estimate
                else []
            ),
            f"Its confidence averages {percent(float(confidence.mean()))}, and its calibration "
            f"error is {100 * error:.1f} points.",
        ]
        is_open = ~is_taught & (later.labels == UNLABELLED)
        findings += _on_accepting(acceptable, scores[is_open].max(1), task) + notes
        tables = [confusion.table(task), _calibration_table(confidence, is_right)]
        figures = (accuracy, low, high, balanced, error)
        return cls(len(items), *figures, confusion, acceptable, findings, tables)

    @property
    def metrics(self) -> dict[str, float]:
        """Its figures, by their names in MLflow."""
        names = ("n_labels", "accuracy", "low", "high", "balanced_accuracy", "calibration_error")
        return {f"later_{name}": getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return "\n".join([*self.findings, "", *(table.markdown() for table in self.tables)])

    def _repr_html_(self) -> str:
        findings = "".join(f"<li>{escape(line)}</li>" for line in self.findings)
        return f"<ul>{findings}</ul>" + "".join(table.html() for table in self.tables)


def _later_labels(
    model: Predictor, data: Dataset, is_taught: np.ndarray, keys: DatasetKeys
) -> tuple[Dataset, list[str]]:
    """Returns the labels that can judge the model, in its classes, and what was left out."""
    read = with_label_files(
        data.without_labels(), keys, ForModel(model.form.schema, model.form.task)
    )
    if read.reading.objection:
        raise GspTuneError(read.reading.objection)
    notes, is_given = read.reading.notes, read.labels != UNLABELLED
    if n_taught := np.count_nonzero(is_given & is_taught):
        notes.append(f"Left out {counted(n_taught, 'label')} that the model was fitted on.")
    if n_chosen := np.count_nonzero(is_given & ~is_taught & ~read.is_sample):
        notes.append(
            f"Left out {counted(n_chosen, 'label')} that `suggest` chose, since only a random "
            "sample can measure accuracy. `gsp-tune suggest --random` draws one."
        )
    if not (is_scored := read.is_sample & ~is_taught).any():
        raise GspTuneError(" ".join([f"{read.reading.label_file} has no label to score.", *notes]))
    spellings = {loosely(name): name for name in model.classes}
    names = [
        name if name in model.classes else spellings.get(loosely(name), name)
        for name in read.classes
    ]
    scored_names = [names[label] for label in np.unique(read.labels[is_scored])]
    if unknown := [name for name in scored_names if name not in model.classes]:
        notes.append(f"The model does not know {listed(unknown)}, so those count as mistakes.")
    classes = [*model.classes, *unknown]
    labels = np.where(is_scored, relabelled(read.labels, names, classes), UNLABELLED)
    return replace(read, labels=labels, classes=classes), notes


def _on_accepting(
    acceptable: tuple[Acceptable, ...], confidence: np.ndarray, task: str
) -> list[str]:
    """`confidence` is that of the items which are still to be labelled."""
    lines = [
        each.sentence(task, int(np.count_nonzero(confidence >= each.confidence)))
        for each in acceptable
    ]
    if missed := PRECISIONS[len(acceptable) :]:
        lines.append(
            f"These labels cannot show that any predictions reach {missed[0]:.0%} precision. Even "
            "without a mistake, 90% takes 29 labels and 95% takes 59."
        )
    return lines


def _calibration_table(confidence: np.ndarray, is_right: np.ndarray) -> TextTable:
    steps, rows = np.digitize(confidence, CONFIDENCE_STEPS[1:-1]), []
    for step in np.unique(steps):
        inside = steps == step
        span = f"{CONFIDENCE_STEPS[step]:.0%} to {CONFIDENCE_STEPS[step + 1]:.0%}"
        means = (percent(float(values[inside].mean())) for values in (confidence, is_right))
        rows.append([span, f"{inside.sum():,}", *means])
    headers = ["Confidence", "Labels", "Mean confidence", "Right"]
    return TextTable("How often the model is right, by its confidence", headers, rows)
