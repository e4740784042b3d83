"""A split that the user gave: as a column of words, as masks, or as indices."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.graph import PARTS, TEST, TRAIN, VAL
from gsp_tune.data.readers.tables import Table, first_true, positions, text_array
from gsp_tune.data.reading import LEFT_OUT, Reading, listed
from gsp_tune.errors import GspTuneError

UNUSED = -1
"""The part of an item that a training mask and all others leave out."""
WORDS = (
    dict.fromkeys(("train", "training"), TRAIN)
    | dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval"), VAL)
    | dict.fromkeys(("test", "testing", "holdout"), TEST)
)
TRUE = ("true", "1", "1.0", "yes", "t", "y", "x")
FALSE = ("false", "0", "0.0", "no", "f", "n", "")
_KIND = "(masks?|idx|index|indices|ids?|set|nodes?|split|is|in|flag)"
_MASK = re.compile(rf"(?P<before>{_KIND})?(?P<word>{'|'.join(WORDS)})(?P<after>{_KIND}\d*)?")

Masks = Mapping[str, tuple[int, np.ndarray]]
"""By name: the part, and which items are in it."""


def part_named(name: str) -> int | None:
    """The part that a name such as `test`, `valid_mask`, `isTrain` or `idx_val` stands for."""
    found = _MASK.fullmatch(re.sub(r"[\W_]", "", name.casefold()))
    return WORDS[found["word"]] if found else None


def parts_of_words(cells: pa.Array) -> np.ndarray:
    """Blank means train. `UNUSED` marks a word that is none of `WORDS`."""
    index = positions(pc.utf8_lower(cells), text_array([*WORDS, ""]))
    return np.array([*WORDS.values(), TRAIN, UNUSED])[index]


def parts_of_masks(masks: Masks, where: str) -> np.ndarray:
    """Without a training mask, whatever the others leave is for training."""
    size = len(next(iter(masks.values()))[1])
    parts, owners = np.full(size, UNUSED), np.full(size, "", object)
    for name, (part, mask) in masks.items():
        if (clash := mask & (parts != UNUSED) & (parts != part)).any():
            raise GspTuneError(
                f"{where}: '{owners[clash.argmax()]}' and '{name}' share {clash.sum():,} of the "
                "rows. Make the split's parts disjoint, so that no test row is trained on."
            )
        parts[mask], owners[mask] = part, name
    if not any(part == TRAIN for part, _ in masks.values()):
        parts[parts == UNUSED] = TRAIN
    return parts


def parts_of_table(
    table: Table, split: int | None, free: list[int], features: Collection[int], reading: Reading
) -> tuple[np.ndarray | None, list[int]]:
    """Each row's part, and the columns that this took from `free`.

    `split` is the column that is named for it. `features` are known to be features.
    """
    doubted = [column for column in free if column not in features]
    worded = [column for column in doubted if _holds_words(table.cells[column])]
    if split is None and len(worded) > 1:
        names = listed(map(table.title, worded))
        raise GspTuneError(f"{table.name} has several splits: {names}. Choose with dataset.split.")
    why = "its values" if split is None else "its name"
    split = worded[0] if split is None and worded else split
    flags = _mask_columns(table, [column for column in free if column not in worded], features)
    # Of numbered masks, such as test_mask_0 and test_mask_1, those with the first one's number.
    folds = {column: re.sub(r".*?(\d*)$", r"\1", table.headers[column]) for column in flags}
    used = [column for column in flags if folds[column] == min(folds.values())]
    masks = {table.title(column): flags[column] for column in used}
    for column in [*worded, *flags]:
        if column in used:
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
        masks |= {f"{name} = {word}": (WORDS[word], parts == WORDS[word]) for word in PARTS}
    return parts_of_masks(masks, table.name) if masks else None, [*worded, *flags]


def _holds_words(cells: pa.Array) -> bool:
    """Train alone is no split, as in a column of vehicles. Train and test are, whatever else."""
    words = cells.unique()
    parts = set(parts_of_words(words).tolist()) if len(words) <= len(WORDS) else {UNUSED}
    named = {TRAIN, TEST} <= {WORDS.get(word.casefold()) for word in words[: len(WORDS)].tolist()}
    return named or (UNUSED not in parts and parts != {TRAIN})


def _mask_columns(
    table: Table, columns: list[int], features: Collection[int]
) -> dict[int, tuple[int, np.ndarray]]:
    found: dict[int, tuple[int, np.ndarray]] = {}
    bare: dict[int, tuple[int, np.ndarray]] = {}
    for column in columns:
        name = table.headers[column]
        if (part := part_named(name)) is None:
            continue
        index = positions(pc.utf8_lower(table.cells[column]), text_array(TRUE + FALSE))
        if (row := first_true(index < 0)) is None and "mask" in name.casefold():
            found[column] = part, index < len(TRUE)
        elif column in features:
            continue
        elif row is None:
            plain = name.casefold() in WORDS or (part == VAL and name.casefold().startswith("is"))
            (bare if plain else found)[column] = part, index < len(TRUE)
        elif "mask" in name.casefold():
            value = table.cells[column][row]
            raise table.error(row, f"'{value}' in '{name}' is not true or false. Correct it.")
    # A column called only `test` may be a word's count, and `valid` a property.
    together = np.sum([mask for _, mask in (found | bare).values()], axis=0)
    if len(found | bare) > 1 and np.max(together) == 1 and np.mean(together) > 0.5:
        return found | bare
    if names := [table.headers[column] for column, (part, _) in bare.items() if part != VAL]:
        raise GspTuneError(
            f"'{names[0]}' in {table.name} may be a part of the split, or a feature. Rename it "
            f"'{names[0]}_mask', or list it in dataset.numeric or dataset.categorical."
        )
    return found
