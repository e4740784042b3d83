"""Why a model gave one item its label."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.errors import GspTuneError, suggestion
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.evidence import Evidence, as_many_others, leading, to_name
from gsp_tune.record.portrait import Finding
from gsp_tune.wording import counted, listed

MOST_RESEMBLED = 3
# Each column that is tried costs a whole prediction, so on a larger graph none is tried alone.
MOST_TRIED, MOST_NODES_TO_TRY = 8, 50_000


class Likeness(NamedTuple):
    """A labelled item, and the cosine between its vector and the explained item's."""

    id: str
    label: str
    similarity: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `gsp_tune.explain` returns. Print it to read it as sentences."""

    id: str
    label: str
    confidence: float
    runner_up: str
    runner_up_score: float
    known_label: str | None
    resembles: list[Likeness]
    """The labelled items that the model finds most like it."""
    neighbours: dict[str, int] | None
    """How many of a node's neighbours are predicted to be of each class. A graph has none."""
    labelled_neighbours: dict[str, int] | None
    """How many of them were labelled with each class."""
    evidence: Finding | None
    """The columns that favour its label, unless no columns do so more than others."""

    @classmethod
    def of(cls, model: Predictor, data: Dataset, name: str) -> Self:
        """Explains the item of that id. `data` has the labels that the model was fitted on."""
        if name not in data.item_ids:
            hint = suggestion(name, data.item_ids[:1000])
            raise GspTuneError(f"{data.name} has no {data.graph.task} '{name[:60]}'. {hint}")
        item, evidence = data.item_ids.index(name), Evidence(model, data)
        scores = evidence.scores[item]
        label, runner_up = np.argsort(-scores, kind="stable")[:2]
        predicted = known = None
        if data.graph.task == "node":
            (linked,) = data.graph.neighbours_of([item])
            predicted = _counts(evidence.scores[linked].argmax(1), model.classes)
            known = _counts(data.labels[linked], data.classes)
        return cls(
            id=name,
            label=model.classes[label],
            confidence=float(scores[label]),
            runner_up=model.classes[runner_up],
            runner_up_score=float(scores[runner_up]),
            known_label=[*data.classes, None][data.labels[item]],
            resembles=_most_alike(model, data, item),
            neighbours=predicted,
            labelled_neighbours=known,
            evidence=_finding(evidence, item, label, runner_up, data.graph.n_nodes),
        )

    def __repr__(self) -> str:
        lines = [
            f"{self.id} is predicted to be '{self.label}' ({self.confidence:.0%}), ahead of "
            f"'{self.runner_up}' ({self.runner_up_score:.0%})."
        ]
        if self.known_label is not None:
            lines.append(f"The model was fitted with its label, '{self.known_label}'.")
        if self.resembles:
            alike = (f"{e.id} ('{e.label}', similarity {e.similarity:.2f})" for e in self.resembles)
            lines.append(f"Of those that are labelled, it is most like {', '.join(alike)}.")
        if self.neighbours is not None:
            lines.append(self._on_neighbours(self.neighbours))
        if found := self.evidence:
            lines.append(
                f"What favours '{self.label}' over '{self.runner_up}', at it and around it: "
                f"{listed(found.columns)}. Without that, its score falls to {found.without:.0%}. "
                f"Without as many other columns, it is {found.without_others:.0%}."
            )
        else:
            lines.append(
                "No columns stand out: removing the likeliest lowers its score no more than "
                "removing others does. The answer rests on the edges, or on many columns together."
            )
        return "\n".join(lines)

    def _on_neighbours(self, predicted: dict[str, int]) -> str:
        if not predicted:
            return "It has no neighbours."
        neighbours = counted(sum(predicted.values()), "neighbour")
        line = f"It has {neighbours}, predicted as {_listed(predicted)}."
        if self.labelled_neighbours:
            line += f" The labelled ones are {_listed(self.labelled_neighbours)}."
        return line


def _finding(
    evidence: Evidence, item: int, label: int, runner_up: int, n_nodes: int
) -> Finding | None:
    items = np.array([item])
    ranking, by_prominence = evidence.proposed(items, label, [runner_up])
    if n_nodes <= MOST_NODES_TO_TRY:
        tried = by_prominence if len(by_prominence) <= MOST_TRIED else ranking[:MOST_TRIED]
        after = [evidence.scores_without(items, [[column]])[0] for column in tried]
        changes = evidence.scores[item] - np.reshape(after, (len(tried), evidence.scores.shape[1]))
        ranking = tried[leading(changes[:, label] - changes[:, runner_up])]
    named = to_name(ranking, len(by_prominence))
    if not named:
        return None
    without, without_others = (
        float(evidence.scores_without(items, [columns])[0, label])
        for columns in (named, as_many_others(by_prominence, named))
    )
    names = [evidence.names[column] for column in named]
    return Finding.if_borne_out(names, float(evidence.scores[item, label]), without, without_others)


def _most_alike(model: Predictor, data: Dataset, item: int) -> list[Likeness]:
    labelled = np.setdiff1d(np.flatnonzero(data.labels != UNLABELLED), [item])
    vectors = unit_rows(model.embeddings_of(data, np.r_[item, labelled]))
    cosines = vectors[1:] @ vectors[0]
    nearest = np.argsort(-cosines, kind="stable")[:MOST_RESEMBLED]
    return [
        Likeness(data.item_ids[other], data.classes[data.labels[other]], float(cosine))
        for other, cosine in zip(labelled[nearest], cosines[nearest], strict=True)
    ]


def _counts(labels: np.ndarray, classes: list[str]) -> dict[str, int]:
    return dict(Counter(classes[label] for label in labels if label != UNLABELLED).most_common())


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} '{name}'" for name, count in counts.items())
