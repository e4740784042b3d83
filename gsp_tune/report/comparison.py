"""Compares the separately tuned cells of one or several sweeps, by method and dataset."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from gsp_tune.errors import GspTuneError
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.report.formats import TextTable, number, table_files
from gsp_tune.report.naming import pretraining_of
from gsp_tune.report.outputs import Outputs
from gsp_tune.report.results import CellResult, Results, mean_over
from gsp_tune.workspace import Workspace

AVERAGED = ("seed", "fold")
Row = tuple[tuple[str, str], ...]
"""The keys and values that set a row apart."""
Pairs = list[tuple[CellResult, np.ndarray]]
"""Cells, each with its correct answers minus the baseline's on the same splits."""


@dataclass(frozen=True)
class _Entry:
    sweep: Results
    cell: CellResult
    winner: Evaluation

    def value(self, key: str) -> str:
        planned = self.cell.entry
        if key == "sweep":
            return self.sweep.folder.path.name
        return number(planned.fixed.get(key, "searched" if key in planned.searched else ""))


class Comparison:
    """Tables of the cells that have a test result, averaged over seeds and folds."""

    def __init__(self, sweeps: Sequence[Results]) -> None:
        for first, second in combinations(sweeps, 2):
            _require_same_splits(first, second)
        entries = [
            _Entry(sweep, cell, cell.winner)
            for sweep in sweeps
            for cell in sweep.cells
            if cell.winner and cell.winner.is_tested
        ]
        self._pretraining = pretraining_of(entry.cell for entry in entries)
        self.keys = _row_keys(entries)
        self.grid: dict[Row, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            self.grid[_row(entry, self.keys)][entry.cell.dataset].append(entry)
        self.datasets = list(dict.fromkeys(entry.cell.dataset for entry in entries))

    def accuracy_table(self) -> TextTable:
        """Each row's test accuracy on each dataset, its mean rank and its number of trials."""
        rows = []
        for (row, by_dataset), rank in zip(self.grid.items(), self._mean_ranks(), strict=True):
            accuracies = [_accuracy(by_dataset.get(name)) for name in self.datasets]
            rows.append([*_labels(row), *accuracies, rank, _budget(by_dataset)])
        title = "The winners' test accuracy in %, mean ± standard deviation over splits; "
        title += self._pretraining
        return TextTable(title, [*self.keys, *self.datasets, "Mean rank", "Trials"], rows)

    def difference_table(self, baseline: str) -> TextTable:
        """Each row minus the baseline row with which it shares the most keys."""
        if not self.grid:
            raise GspTuneError(
                "There is nothing to compare: no cell has a test result. Finish any sweep that is "
                "unfinished, and give the data a test set if it has none."
            )
        wanted = dict(part.partition("=")[::2] for part in baseline.split(","))
        candidates = []
        for row, by_dataset in self.grid.items():
            entry = next(iter(by_dataset.values()))[0]
            if all(entry.value(key) == value for key, value in wanted.items()):
                candidates.append(row)
        if not candidates:
            known = dict.fromkeys(f"{k}={v}" for row in self.grid for k, v in row if v)
            raise GspTuneError(
                f"No cell with a test result has {baseline}. "
                f"Choose from {', '.join(known) or 'none'}."
            )
        paired: dict[Row, Pairs] = {}
        for row in self.grid:
            shared = [len(set(row) & set(candidate)) for candidate in candidates]
            if row not in candidates and shared.count(max(shared)) == 1:
                paired[row] = self._pairs(row, candidates[shared.index(max(shared))])
        if not any(paired.values()):
            raise GspTuneError(
                f"There is nothing to compare with {baseline}. Each other result needs exactly one "
                "baseline result on the same dataset and splits. Add a sweep with other settings "
                "on the same data, or if several results match the baseline, narrow it with "
                "--baseline KEY=VALUE,KEY=VALUE."
            )
        rows = [[*_labels(row), *self._gains(pairs)] for row, pairs in paired.items()]
        for method in dict.fromkeys(_labels(row)[0] for row in paired):
            of_method = [pairs for row, pairs in paired.items() if _labels(row)[0] == method]
            if len(of_method) > 1:
                together = [pair for pairs in of_method for pair in pairs]
                rows.append([method, *["all"] * (len(self.keys) - 1), *self._gains(together)])
        title = f"Test accuracy minus that of {baseline}, in points, with paired 95% intervals"
        mean = ["Mean"] if len(self.datasets) > 1 else []
        return TextTable(title, [*self.keys, *self.datasets, *mean], rows)

    def _gains(self, pairs: Pairs) -> list[str]:
        """The difference on each dataset, and their mean if there are several."""
        groups = [[pair for pair in pairs if pair[0].dataset == name] for name in self.datasets]
        if len(self.datasets) > 1:
            groups.append(pairs)
        return [str(mean_over(group)) if group else "" for group in groups]

    def _pairs(self, row: Row, baseline: Row) -> Pairs:
        return [
            (ours.cell, ours.winner.credit() - theirs.winner.credit())
            for name, entries in self.grid[row].items()
            for ours in entries
            for theirs in self.grid[baseline].get(name, [])
            if all(ours.value(key) == theirs.value(key) for key in AVERAGED)
            and ours.winner.credit().shape == theirs.winner.credit().shape
        ]

    def _mean_ranks(self) -> list[str]:
        """Each row's mean rank over the datasets that every row has."""
        rows = self.grid.values()
        common = [name for name in self.datasets if all(name in row for row in rows)]
        if not common:
            return [""] * len(self.grid)
        means = [[_by_split(row[name]).mean() for name in common] for row in rows]
        return [f"{rank:.1f}" for rank in rankdata(-np.round(means, 12), axis=0).mean(1)]


def write_comparison(tables: Sequence[TextTable], stem: Path, workspace: Workspace) -> None:
    """Writes `stem.md` and `stem.tex`, or neither if one would replace a user's file."""
    if stem.name in ("", ".."):
        raise GspTuneError(f"{stem} is a folder. Give --to a name in it, such as {stem / 'table'}.")
    files = table_files(tables, stem)
    with Outputs(list(files), workspace).drafts() as drafts:
        for draft, text in zip(drafts, files.values(), strict=True):
            draft.write_bytes(text.encode())


def _row(entry: _Entry, keys: Sequence[str]) -> Row:
    return tuple((key, entry.value(key)) for key in keys)


def _labels(row: Row) -> list[str]:
    return [value for _, value in row]


def _row_keys(entries: Sequence[_Entry]) -> list[str]:
    """`method`, the `each` keys, and whatever else it takes to keep different setups apart."""
    each = (key for entry in entries for key in entry.cell.entry.keys)
    keys = [key for key in dict.fromkeys(["method", *each]) if key not in ("dataset", *AVERAGED)]
    for extend in (_differing_keys, lambda _: ["sweep"]):
        places = defaultdict(list)
        for entry in entries:
            places[_row(entry, ["dataset", *AVERAGED, *keys])].append(entry)
        clashes = [group for group in places.values() if len(group) > 1]
        keys += dict.fromkeys(key for group in clashes for key in extend(group))
    return keys


def _differing_keys(group: Sequence[_Entry]) -> list[str]:
    keys = dict.fromkeys(key for entry in group for key in entry.cell.entry.fixed)
    return [key for key in keys if len({entry.value(key) for entry in group}) > 1]


def _by_split(entries: Sequence[_Entry]) -> np.ndarray:
    return np.concatenate([entry.winner.credit().mean(1) for entry in entries])


def _accuracy(entries: Sequence[_Entry] | None) -> str:
    if not entries:
        return ""
    by_split = 100 * _by_split(entries)
    return f"{by_split.mean():.1f} ± {by_split.std():.1f}"


def _budget(by_dataset: dict[str, list[_Entry]]) -> str:
    """Trials per cell: one number, or one per dataset where they differ."""
    counts = [
        "/".join(dict.fromkeys(str(len(entry.cell.trials)) for entry in entries))
        for entries in by_dataset.values()
    ]
    return counts[0] if len(set(counts)) == 1 else ", ".join(counts)


def _require_same_splits(first: Results, second: Results) -> None:
    for name in first.manifest.datasets.keys() & second.manifest.datasets.keys():
        ours, theirs = (_split_facts(sweep, name) for sweep in (first, second))
        if differing := [key for key in ours if ours[key] != theirs[key]]:
            # The fingerprints differ whenever anything does, and explain least.
            named = [key for key in differing if key != "split fingerprints"] or differing
            how = "; ".join(f"{key} {ours[key]} against {theirs[key]}" for key in named)
            raise GspTuneError(
                f"{first.folder.path.name} and {second.folder.path.name} split {name} differently: "
                f"{how}. Run them with the same data, seed, shots, splits and fold."
            )


def _split_facts(sweep: Results, dataset: str) -> dict[str, str]:
    cells = [cell.entry for cell in sweep.cells if cell.dataset == dataset]
    facts = {
        key: {c.fixed.get(key, "unset") for c in cells} for key in (*AVERAGED, "shots", "splits")
    }
    facts["data fingerprint"] = {sweep.manifest.datasets[dataset].fingerprint}
    facts["split fingerprints"] = {cell.splits for cell in cells}
    return {key: ", ".join(sorted(map(str, values))) for key, values in facts.items()}
