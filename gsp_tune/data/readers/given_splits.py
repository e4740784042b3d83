"""A split that the user gave: as a column of words, as masks, or as indices."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.graph import PARTS, TEST, TRAIN, VAL, Folds
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.tables import Table, first_true, positions, text_array
from gsp_tune.data.reading_log import LEFT_OUT, Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import listed

UNUSED = -1
"""The part of an item that a training mask and all others leave out."""
WORDS = (
    dict.fromkeys(("train", "training"), TRAIN)
    | dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval"), VAL)
    | dict.fromkeys(("test", "testing", "holdout"), TEST)
)
EVERYDAY_WORDS = {"valid", "dev"}
"""A ticket is valid and a server is dev, so these alone show no split."""
_SPLIT_HEADER = re.compile(r".*split.*|(data|sub)?set|part(ition)?|fold|mask")
TRUE = ("true", "1", "1.0", "yes", "t", "y", "x")
FALSE = ("false", "0", "0.0", "no", "f", "n", "")
_KIND = "(masks?|idx|index|indices|ids?|set|nodes?|split|is|in|flag)"
_MASK = re.compile(rf"(?P<before>{_KIND})?(?P<word>{'|'.join(WORDS)})(?P<after>{_KIND}\d*)?")
# Such as `test_3`, `fold3_train` and `split_3_val_mask`, which are masks only beside their like.
_NUMBERED = re.compile(
    rf"((fold|split|cv)(?P<before>\d+))?{_KIND}?(?P<word>{'|'.join(WORDS)}){_KIND}?(fold|cv)?"
    r"(?P<after>\d*)"
)

Masks = Mapping[str, tuple[int, np.ndarray]]
"""For each mask's name: its part, and which items are in it."""


@dataclass(frozen=True)
class GivenSplits:
    """The splits that came with the data."""

    parts: np.ndarray | None = None
    """Each item's part where no `fold` is set."""
    others: np.ndarray | None = None
    """folds × items: every split, if there are several."""

    def folds(self, labels: np.ndarray, classes: list[str], reading: Reading) -> Folds | None:
        """All the splits, with the labels as they were read. Notes that `fold` chooses one."""
        if self.others is None:
            return None
        if len(self.others) > 1:
            reading.notes.append(
                f"There are {len(self.others)} splits; the first is used unless fold is set, to "
                f"a number from 0 to {len(self.others) - 1} or to 'each'."
            )
        return Folds(self.others.astype(np.int8), labels, classes)


def part_named(name: str) -> int | None:
    """The part that a name such as `test`, `valid_mask`, `isTrain` or `idx_val` stands for."""
    match = _MASK.fullmatch(_plain(name))
    return WORDS[match["word"]] if match else None


def parts_of_words(cells: pa.Array) -> np.ndarray:
    """Each cell's part. Blank means train, and a word that is none of `WORDS` gives `UNUSED`."""
    index = positions(pc.utf8_lower(cells), text_array([*WORDS, ""]))
    return np.array([*WORDS.values(), TRAIN, UNUSED])[index]


def parts_of_masks(masks: Masks, where: str) -> np.ndarray:
    """Each item's part. Without a training mask, whatever the others leave is for training."""
    size = len(next(iter(masks.values()))[1])
    parts, mask_of_item = np.full(size, UNUSED), np.full(size, "", object)
    for name, (part, mask) in masks.items():
        if (clash := mask & (parts != UNUSED) & (parts != part)).any():
            raise GspTuneError(
                f"{where}: '{mask_of_item[clash.argmax()]}' and '{name}' share {clash.sum():,} "
                "of the rows. Make the split's parts disjoint, so that no test row is trained on."
            )
        parts[mask], mask_of_item[mask] = part, name
    if not any(part == TRAIN for part, _ in masks.values()):
        parts[parts == UNUSED] = TRAIN
    return parts


def splits_of_masks(masks: Masks, where: str) -> GivenSplits:
    """The splits that the masks make. Those whose names have the same number are one split.

    A mask without a number belongs to every split that lacks its part, as a common test set does.
    """
    groups: dict[int, dict[str, tuple[int, np.ndarray]]] = {}
    for name, mask in masks.items():
        groups.setdefault(_number_of(name), {})[name] = mask
    if not groups:
        return GivenSplits()
    first = parts_of_masks(groups[min(groups)], where)
    if len(groups) == 1:
        return GivenSplits(first)
    common = groups.pop(-1, {})
    splits = []
    if {part for part, _ in common.values()} >= {TRAIN, TEST}:  # They are a split by themselves.
        splits.append(common)
        common = {}
    for _, numbered in sorted(groups.items()):
        has_parts = {part for part, _ in numbered.values()}
        borrowed = {name: mask for name, mask in common.items() if mask[0] not in has_parts}
        splits.append(numbered | borrowed)
    return GivenSplits(first, np.stack([parts_of_masks(split, where) for split in splits]))


def numbered_masks(masks: Masks) -> list[str]:
    """Of arrays or columns of flags with names like `test_3`, those that make whole splits."""
    groups: dict[int, list[str]] = {}
    for name in masks:
        groups.setdefault(_number_of(name), []).append(name)
    return [
        name
        for names in groups.values()
        if {masks[name][0] for name in names} >= {TRAIN, TEST}
        and np.sum([masks[name][1] for name in names], axis=0).max() == 1
        for name in names
    ]


def part_numbered(name: str) -> int | None:
    """The part that a name such as `test_3` or `fold3_train` may stand for."""
    match = _NUMBERED.fullmatch(_plain(name))
    return WORDS[match["word"]] if match and (match["before"] or match["after"]) else None


def _number_of(name: str) -> int:
    """The number in a mask's name, or -1 if it has none."""
    match = _NUMBERED.fullmatch(_plain(name))
    return int(match["before"] or match["after"] or -1) if match else -1


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def splits_of_table(
    table: Table,
    split: int | None,
    free: list[int],
    features: Collection[int],
    model: ForModel,
    reading: Reading,
) -> tuple[GivenSplits, list[int]]:
    """The table's splits, and the columns that this took from `free`.

    `split` is the column that is named for it. `features` are known to be features.
    """
    candidates = [column for column in free if column not in features]
    with_words = [
        column for column in candidates if column == split or _holds_split(table, column, model)
    ]
    if split is None and len(with_words) > 1:
        names = listed(map(table.title, with_words))
        raise GspTuneError(f"{table.name} has several splits: {names}. Choose with dataset.split.")
    why = "its values" if split is None else "its name"
    if split is None and with_words:
        split = with_words[0]
    flags = _mask_columns(table, [column for column in free if column not in with_words], features)
    flags |= _numbered_columns(table, [column for column in candidates if column not in flags])
    masks = {table.title(column): mask for column, mask in flags.items()}
    given = splits_of_masks(masks, table.name)
    for column in [*with_words, *flags]:
        if column in flags:
            reading.add(table.short_name, table.title(column), "split", "its name")
        elif column != split:
            reading.add(table.short_name, table.title(column), LEFT_OUT, "it is a further split")
    if split is not None:
        cells, name = table.cells[split], table.title(split)
        if (row := first_true((parts := parts_of_words(cells)) == UNUSED)) is not None:
            raise table.error(
                row,
                f"the split is '{cells[row]}'. Use train, val or test, or leave it blank. If "
                f"'{name}' is no split, list it in dataset.ignore.",
            )
        reading.add(table.short_name, name, "split", why)
        given = with_split_column(given, masks, name, parts, table.name)
    return given, [*with_words, *flags]


def with_split_column(
    given: GivenSplits, masks: Masks, name: str, parts: np.ndarray, where: str
) -> GivenSplits:
    """The splits, with a column of words as the first. The first masks must agree with it."""
    first = min(map(_number_of, masks), default=-1)
    masks = {title: mask for title, mask in masks.items() if _number_of(title) == first}
    masks |= {f"{name} = {word}": (WORDS[word], parts == WORDS[word]) for word in PARTS}
    return GivenSplits(parts_of_masks(masks, where), given.others)


def _holds_split(table: Table, column: int, model: ForModel) -> bool:
    """Whether the column's words are parts of a split. Raises where they only may be."""
    cells, name = table.cells[column], table.title(column)
    spellings = cells.unique()
    if len(spellings) > len(WORDS):
        # A split with stray words is refused at their rows, and is not taken for a feature.
        if not {TRAIN, TEST} <= set(np.unique(parts_of_words(spellings))):
            return False
        return bool((parts_of_words(cells.filter(pc.not_equal(cells, ""))) != UNUSED).mean() > 0.5)
    words = {word.casefold() for word in spellings.tolist() if word}
    named = {WORDS.get(word, UNUSED) for word in words}
    if {TRAIN, TEST} <= named:
        return True
    # Train alone is no split, as in a column of vehicles.
    if UNUSED in named or named <= {TRAIN}:
        return False
    by_header = _SPLIT_HEADER.fullmatch(_plain(name))
    if model.old_rules or by_header or TRAIN in named or not words & EVERYDAY_WORDS:
        return True
    if words <= EVERYDAY_WORDS or model.exists:
        return False
    raise GspTuneError(
        f"'{name}' in {table.name} holds {listed(sorted(words))}, so it may be the split or a "
        f"feature. Set dataset.split={name}, or list it in dataset.categorical or dataset.ignore."
    )


def _flags(cells: pa.Array) -> np.ndarray:
    """Each cell's place in `TRUE + FALSE`, or -1 if it is neither true nor false."""
    return positions(pc.utf8_lower(cells), text_array(TRUE + FALSE))


def _numbered_columns(table: Table, columns: list[int]) -> dict[int, tuple[int, np.ndarray]]:
    """The columns of flags with names like `test_3` that make whole splits."""
    masks = {}
    for column in columns:
        name, cells = table.headers[column], table.cells[column]
        if (part := part_numbered(name)) is not None and ((index := _flags(cells)) >= 0).all():
            masks[name] = part, index < len(TRUE)
    return {table.require(name): masks[name] for name in numbered_masks(masks)}


def _mask_columns(
    table: Table, columns: list[int], features: Collection[int]
) -> dict[int, tuple[int, np.ndarray]]:
    """For each column that is a mask by its name: its part, and which rows are in it."""
    certain: dict[int, tuple[int, np.ndarray]] = {}
    doubtful: dict[int, tuple[int, np.ndarray]] = {}
    for column in columns:
        name = table.headers[column]
        if (part := part_named(name)) is None:
            continue
        index = _flags(table.cells[column])
        if (row := first_true(index < 0)) is None and "mask" in name.casefold():
            certain[column] = part, index < len(TRUE)
        elif column in features:
            continue
        elif row is None:
            # A column called only `test` may be a word's count, and `is_valid` a property.
            if name.casefold() in WORDS or (part == VAL and name.casefold().startswith("is")):
                doubtful[column] = part, index < len(TRUE)
            else:
                certain[column] = part, index < len(TRUE)
        elif "mask" in name.casefold():
            value = table.cells[column][row]
            raise table.error(row, f"'{value}' in '{name}' is not true or false. Correct it.")
    # The doubtful ones are masks too if, with the others, they divide most of the rows.
    both = certain | doubtful
    masks_per_row = np.sum([mask for _, mask in both.values()], axis=0)
    if len(both) > 1 and np.max(masks_per_row) == 1 and np.mean(masks_per_row) > 0.5:
        return both
    if names := [table.headers[column] for column, (part, _) in doubtful.items() if part != VAL]:
        raise GspTuneError(
            f"'{names[0]}' in {table.name} may be a part of the split, or a feature. Rename it "
            f"'{names[0]}_mask', or list it in dataset.numeric or dataset.categorical."
        )
    return certain
