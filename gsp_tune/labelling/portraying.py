"""A model's portrait for the report: what speaks for each class, and a map of the items."""

import numpy as np

from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.data.order import item_order
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.evidence import Evidence, as_many_others, to_name
from gsp_tune.record.portrait import Finding, Point, Portrait

# t-SNE takes about a second for so many points, and a page has room for little more.
MOST_POINTS, MOST_LABELLED_POINTS = 600, 150
PERPLEXITY, LAYOUT_STEPS = 30, 300


def portrait_of(model: Predictor, data: Dataset) -> Portrait:
    """`data` has the labels that the model was fitted on."""
    evidence = Evidence(model, data)
    answers = evidence.scores.argmax(1)
    counts = np.bincount(answers, minlength=len(model.classes)).tolist()
    findings = _findings(evidence, answers, len(model.classes))
    return Portrait(
        classes=model.classes, counts=counts, findings=findings, points=_map(model, data, answers)
    )


def _findings(evidence: Evidence, answers: np.ndarray, n_classes: int) -> list[Finding | None]:
    """Each class's columns are removed from its own items, so one prediction tests all classes."""
    everything = np.arange(len(answers))
    members = [everything[answers == label] for label in range(n_classes)]
    named: list[list[int]] = [[] for _ in members]
    others: list[list[int]] = [[] for _ in members]
    for label in np.unique(answers):
        rivals = np.delete(np.arange(n_classes), label).tolist()
        ranking, by_prominence = evidence.proposed(members[label], label, rivals)
        named[label] = to_name(ranking, len(by_prominence))
        others[label] = as_many_others(by_prominence, named[label])
    removed = [evidence.scores_without(everything, columns, answers) for columns in (named, others)]
    return [
        Finding.if_borne_out(
            [evidence.names[column] for column in named[label]],
            *(float(scores[items, label].mean()) for scores in (evidence.scores, *removed)),
        )
        if named[label]
        else None
        for label, items in enumerate(members)
    ]


def _map(model: Predictor, data: Dataset, answers: np.ndarray) -> list[Point]:
    from sklearn.manifold import TSNE  # Here, so that no first trial waits for it.

    order = item_order(data)  # It looks random, so its start is a sample.
    is_labelled = data.labels[order] != UNLABELLED
    items = np.r_[order[is_labelled][:MOST_LABELLED_POINTS], order[~is_labelled]][:MOST_POINTS]
    vectors = model.embeddings_of(data, items)
    if len(np.unique(vectors, axis=0)) < 3 or vectors.shape[1] < 2:
        return []
    perplexity = min(PERPLEXITY, (len(items) - 1) / 3)
    layout = TSNE(perplexity=perplexity, max_iter=LAYOUT_STEPS, random_state=0)
    places = layout.fit_transform(vectors).astype(float).round(3)
    return [
        Point(x, y, int(answers[item]), bool(data.labels[item] != UNLABELLED))
        for item, (x, y) in zip(items, places.tolist(), strict=True)
    ]
