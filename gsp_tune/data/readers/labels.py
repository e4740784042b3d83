"""Classes from a column of labels."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gsp_tune.data.graph import TRAIN, UNLABELLED
from gsp_tune.data.readers.given_splits import UNUSED
from gsp_tune.data.readers.numbers import NUMBER_LIKE, as_floats
from gsp_tune.data.readers.tables import (
    composed,
    folded,
    loosely,
    matches,
    positions,
    text_array,
    without_point_zero,
)
from gsp_tune.data.readers.tags import Tags, are_bracketed, separator_in
from gsp_tune.data.reading_log import Reading
from gsp_tune.wording import counted, listed

MOST_CLASSES = 1000
# More whole numbers than this are measurements, unless they count up from 0 or 1.
MOST_NUMBERED = 20
UNSUPPORTED = "Regression and multi-label targets are not supported."
NULLS = ("null", "(null)", "<null>", "[null]", "\\n", "nan", "<na>", "n/a", "#n/a", "?")
# Each of these is a real class somewhere: North America, the -1 beside +1, no symptoms.
DOUBTFUL = (
    *("na", "n.a.", "-1", "-9", "-99", "-999", "-9999", "-", "--", ".", "??", "???", "none", "nil"),
    *("unknown", "unk", "unlabelled", "unlabeled", "unclassified", "unassigned", "undefined"),
    *("missing", "tbd", "not known", "not available", "no label", "(blank)"),
)


def read_labels(
    cells: pa.Array, unlabelled: Sequence[str] | None, where: str, vouched: bool, reading: Reading
) -> tuple[np.ndarray, list[str]]:
    """A class index for each cell, and the classes. `where` names the column in a message.

    With `vouched`, the user has said that the values are classes, whatever they look like.
    """
    cells = composed(cells)
    spellings = cells.unique()
    if len(spellings) > 2 * MOST_CLASSES:
        reading.objection = not_classes(where, len(spellings), len(cells))
        return np.full(len(cells), UNLABELLED), []
    plain = dict(zip(spellings.tolist(), without_point_zero(spellings).tolist(), strict=True))
    markers = _markers(unlabelled)
    kept = [text for text in plain if folded(plain[text]) not in markers]
    # 1 and 1.0 are one class. It keeps its spelling unless the column has both.
    mixed = len({plain[text] for text in kept}) < len(kept)
    names = {text: plain[text] if mixed else text for text in kept}
    classes = sorted(set(names.values()))
    number = {name: index for index, name in enumerate(classes)}
    index = [number[names[text]] if text in names else UNLABELLED for text in plain]
    labels = np.array(index, np.int64)[positions(cells, spellings)]
    if skipped := [text for text in plain if text and text not in names]:
        reading.notes.append(f"Taken as unlabelled in {where}: {listed(skipped)}.")
    doubtful = []
    if unlabelled is None:
        doubtful = [text for text in kept if folded(plain[text]) in DOUBTFUL]
    reading.objection = _objection(labels, classes, doubtful, where)
    if not reading.objection and not vouched:
        reading.objection = other_target(classes, int((labels >= 0).sum()), where)
    return labels, classes


def means_unlabelled(cells: pa.Array, unlabelled: Sequence[str] | None) -> np.ndarray:
    """Whether each cell is blank, or says that the label is unknown."""
    markers = _markers(unlabelled)
    spellings = [text for text in cells.unique().tolist() if folded(text) in markers]
    return positions(cells, text_array(spellings)) >= 0


def _markers(unlabelled: Sequence[str] | None) -> set[str]:
    given = without_point_zero(text_array(unlabelled or [])).tolist()
    # The empty list says that every label is a class.
    return {"", *map(folded, given), *(() if unlabelled == [] else NULLS)}


def _objection(labels: np.ndarray, classes: list[str], doubtful: list[str], where: str) -> str:
    count, rows = len(classes), len(labels)
    # One label a class is what the product is for, but then most rows have none.
    numbers = as_floats(text_array(classes))
    measured = numbers is not None and (numbers % 1 > 0).any()
    distinct = count >= max(20, 0.8 * (labels >= 0).sum()) and (measured or count > rows / 10)
    if count > min(MOST_CLASSES, max(3, rows / 2)) or distinct:
        return not_classes(where, count, rows)
    if doubtful:
        return (
            f"{where} holds {listed(doubtful)}, which may mean unknown, or be a class. If it means "
            f'unknown, set "dataset.unlabelled={doubtful}"; if it is a class, dataset.unlabelled=[]'
        )
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(loosely(name), name)) != name:
            return (
                f"In {where}, the labels '{name}' and '{other}' differ only in case, spacing or a "
                "full stop. Spell them alike, or rename one if they are different classes."
            )
    return ""


def not_classes(where: str, count: int, rows: int) -> str:
    """The objection to a column with too many different labels."""
    return (
        f"{where} has {count:,} different values in {rows:,} rows: it holds names or measurements, "
        f"not classes, of which there may be at most {MOST_CLASSES:,}. {UNSUPPORTED} Name the "
        "column of classes with dataset.label."
    )


def other_target(classes: list[str], n_labelled: int, where: str) -> str:
    """The objection to measurements, or to several labels in a cell; empty if there is none."""
    names = text_array(classes)
    if len(classes) < 2:
        return ""
    if _are_measurements(names, n_labelled):
        holds, remedy = f"measurements, such as {listed(classes[-3:])}", "Group them into classes"
    elif example := _several_labels(names):
        holds, remedy = f"several labels in a cell, such as {listed([example])}", "Keep one in each"
    else:
        return ""
    return (
        f"{where} holds {holds}. {UNSUPPORTED} {remedy}, or if each value is a class, list the "
        "column in dataset.categorical."
    )


def _are_measurements(names: pa.Array, n_labelled: int) -> bool:
    if len(names) <= 2 or not matches(names, NUMBER_LIKE).all():
        return False
    if (numbers := as_floats(names)) is None:  # They have a decimal comma or a unit.
        return len(names) > MOST_NUMBERED or bool(matches(names, r"[.,]\d").any())
    if (numbers % 1 > 0).any():
        return True
    # Classes are numbered from 0 or 1, and a few labels may miss some of them.
    numbered = numbers.min() <= 2 and np.ptp(numbers) < 3 * len(names)
    seldom_recur = len(names) >= max(MOST_NUMBERED / 2, 0.8 * n_labelled)
    return not numbered and (len(names) > MOST_NUMBERED or seldom_recur)


def _several_labels(names: pa.Array) -> str:
    """A value that is a list of labels, if there is one."""
    tags = Tags.of(names, separator_in(names))
    lengths = np.bincount(tags.rows, minlength=len(names))
    lists = lengths > 1
    if lists.any() and not are_bracketed(names) and not tags.change_places:
        # One name may have a comma. It is a list if each of its parts is also a class.
        lists[tags.rows[positions(tags.items, names) < 0]] = False
    return names[int(lists.argmax())].as_py() if lists.any() else ""


def with_labels_spelling(
    described: dict[str, str], classes: list[str], reading: Reading
) -> dict[str, str]:
    """`dataset.classes`, spelled as the labels are. It objects to a label that is not listed."""
    spellings = {loosely(name): name for name in classes}
    described = {spellings.get(loosely(name), name): text for name, text in described.items()}
    if unlisted := [name for name in classes if name not in described]:
        reading.objection = reading.objection or (
            f"dataset.classes lacks {listed(unlisted)}, which the labels have. List every class as "
            "the labels spell it, or map each label to its description."
        )
    return described


def under_split(
    labels: np.ndarray, classes: list[str], parts: np.ndarray | None, reading: Reading
) -> tuple[np.ndarray, list[str]]:
    """The labels and classes as a given split uses them.

    A label that is in no part becomes unknown. Classes that can be trained on come first, then
    those of the validation rows, and then those that only test rows have.
    """
    if parts is None:
        return labels, classes
    if unused := np.count_nonzero((parts == UNUSED) & (labels != UNLABELLED)):
        reading.notes.append(f"Not used: {counted(unused, 'label')} in no part of the split.")
    known = (labels != UNLABELLED) & (parts != UNUSED)
    first = np.full(len(classes), np.inf)
    np.minimum.at(first, labels[known], parts[known])
    order = np.argsort(first, kind="stable")[: np.isfinite(first).sum()]
    if untrained := [classes[index] for index in order if first[index] != TRAIN]:
        reading.notes.append(
            f"No training row is labelled {listed(untrained)}, so such rows count as mistakes."
        )
    place = np.full(len(classes) + 1, UNLABELLED)
    place[order] = np.arange(len(order))
    return np.where(known, place[labels], UNLABELLED), [classes[index] for index in order]
