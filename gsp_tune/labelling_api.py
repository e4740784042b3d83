"""The Python API of the labelling loop: `suggest`, `score` and `explain`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gsp_tune.config.spacefile import overridden
from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.data.load import as_meant, load_dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.explanation import Explanation
from gsp_tune.labelling.scorecard import Scorecard
from gsp_tune.labelling.sheet import sheet_of
from gsp_tune.labelling.suggestions import suggestions_for
from gsp_tune.labelling.taught import has_just_its_labels
from gsp_tune.opened import Opened, Source
from gsp_tune.report.formats import markdown_text
from gsp_tune.tracking.later import log_score
from gsp_tune.workspace import Workspace

Labels: TypeAlias = str | Path | pd.DataFrame


def suggest(
    source: Any,
    n: int,
    *,
    random: int = 0,
    seed: int = 0,
    cell: str | None = None,
    trust_code: bool = False,
    **keys: Any,
) -> pd.DataFrame:
    """Choose the nodes or graphs that are most worth labelling, as `gsp-tune suggest` does.

    Args:
        source: A dataset, as `inspect` takes it; or a fitted model or a sweep's folder, whose
            doubts then count too.
        n: How many to suggest.
        random: How many of them to draw at random. Only those can measure a model's accuracy.
        seed: Another seed gives other suggestions that are as good.
        cell: In a folder with several cells, the one whose model to ask.
        trust_code: Whether to run the Python source that the model carries, as for `load`.
        **keys: How to read the data, such as `labels=["round1.csv"]`.

    Returns:
        A row for each item, with `id`, an empty `label`, `guess`, `origin`, `reason` and the item's
        own columns. Once `label` is filled in, `dataset.labels` and `retrain` take it.

    >>> import networkx
    >>> sheet = gsp_tune.suggest(networkx.barbell_graph(20, 0), 2)
    >>> sorted(int(node) // 20 for node in sheet["id"])
    [0, 1]
    """
    data, model = read_for_suggesting(source, keys, cell, trust_code)
    if remarks := data.reading.remarks:
        warnings.warn(" ".join(remarks), stacklevel=2)
    return sheet_of(data, suggestions_for(data, n, random, model, seed))


def names_a_model(source: Any) -> bool:
    """Whether it is a fitted model or a sweep's folder, as opposed to a dataset."""
    is_folder = isinstance(source, str | Path) and Path(source, "sweep.json").is_file()
    return is_folder or isinstance(source, Predictor)


def read_for_suggesting(
    source: Any, keys: dict[str, Any], cell: str | None, trust_code: bool
) -> tuple[Dataset, Predictor | None]:
    """Returns the data with its items' own columns, and the model if `source` names one."""
    model = Opened.of(source, cell, None, trust_code).model if names_a_model(source) else None
    entries = {f"dataset.{key}": value for key, value in keys.items()}
    given = overridden({"dataset": model.form.dataset if model else source}, entries)["dataset"]
    if model:
        data = model.read_data(given if keys else None, with_table=True)
    else:
        data = load_dataset(as_meant(given), Workspace.from_environment(), with_table=True)
    if data.reading.objection:
        raise GspTuneError(data.reading.objection)
    return data, model


def score(
    source: Source,
    labels: Labels | Sequence[Labels],
    *,
    cell: str | None = None,
    role: str | None = None,
    trust_code: bool = False,
    **keys: Any,
) -> Scorecard:
    """Score a fitted model on labels that arrived later, as `gsp-tune score` does.

    Labels that the model was fitted on, or that `suggest` chose, are left out. If the model has a
    run in MLflow, the score is logged there.

    Args:
        source: A fitted model, or anything that `load` takes.
        labels: A file or DataFrame of `id` and `label`, or several.
        cell: In a folder with several cells, the one whose model to score.
        role: In a folder, which of its models to score, as for `load`.
        trust_code: Whether to run the Python source that the model carries, as for `load`.
        **keys: How to read the labels, such as `labels_encoding="cp1252"`.

    Returns:
        The accuracy with its interval, the confusion table and the calibration.

    >>> import networkx, pandas as pd
    >>> first = pd.DataFrame({"id": [0, 39], "label": ["left", "right"]})
    >>> data = {"data": networkx.barbell_graph(20, 0), "labels": first}
    >>> model = gsp_tune.fit("recommended", dataset=data)
    >>> later = pd.DataFrame({"id": [0, 1, 38], "label": ["left", "left", "right"]})
    >>> card = gsp_tune.score(model, later)
    >>> card.n_labels, card.accuracy
    (2, 1.0)
    """
    opened = Opened.of(source, cell, role, trust_code)
    data, ids = opened.own_data(), opened.taught_ids
    if ids is None and not has_just_its_labels(opened.model, data):
        raise GspTuneError(
            "The data has other labels than the model was fitted on, and only a sweep's folder "
            "records which those were. Score the folder, after running its sweep again if an "
            "earlier release made it; or keep new labels in a file of their own."
        )
    is_taught = data.labels != UNLABELLED
    if ids is not None:
        is_taught = np.asarray(pd.Index(data.item_ids).isin(ids))
    files = [labels] if isinstance(labels, Labels) else list(labels)
    card = Scorecard.of(opened.model, data, is_taught, files, **keys)
    if run_id := opened.run_id:
        lines = [*(f"- {markdown_text(line)}" for line in card.findings), ""]
        page = "\n".join(lines + [table.markdown() for table in card.tables])
        if error := log_score(Workspace.from_environment(), run_id, card.metrics, page):
            card.findings.append(f"The score could not be logged to MLflow ({error}).")
    return card


def explain(
    source: Source,
    id: Any,
    *,
    cell: str | None = None,
    role: str | None = None,
    trust_code: bool = False,
) -> Explanation:
    """Say why a fitted model gives a node or graph its label, as `gsp-tune explain` does.

    Args:
        source: A fitted model, or anything that `load` takes.
        id: The item's id in the data that the model was fitted on.
        cell: In a folder with several cells, the one whose model to explain.
        role: In a folder, which of its models to explain, as for `load`.
        trust_code: Whether to run the Python source that the model carries, as for `load`.

    Returns:
        The labelled items that it resembles, its neighbours, and the columns that favour its label.

    >>> model = gsp_tune.fit(dataset="digits", method="logistic")
    >>> why = gsp_tune.explain(model, 7)
    >>> why.evidence.without < why.evidence.without_others
    True
    """
    opened = Opened.of(source, cell, role, trust_code)
    return Explanation.of(opened.model, opened.own_data(), str(id))
