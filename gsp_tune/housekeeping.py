"""What a workspace holds, and what of it nothing needs any more."""

import json
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gsp_tune.errors import GspTuneError
from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.record.documents import Manifest
from gsp_tune.record.folder import FolderBusyError, SweepFolder
from gsp_tune.record.sweep import CellRecord, SweepRecord
from gsp_tune.report.formats import percent
from gsp_tune.storage import Bundle
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

HEADERS = {
    "sweeps": ["Sweep", "Data", "State", "Result", "Size"],
    "encoders": ["Encoder", "Pre-training", "Last loss", "Kept in", "Size"],
}


@dataclass(frozen=True)
class Removal:
    """A file or folder that `gsp-tune clean` would remove."""

    path: Path
    why: str

    def carry_out(self) -> None:
        """Removes it. A sweep that has been resumed meanwhile raises instead."""
        if (folder := SweepFolder(self.path)).is_started:
            with folder.locked():
                shutil.rmtree(self.path)
        elif self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def sweeps_of(workspace: Workspace) -> list[SweepFolder]:
    """Returns its own sweeps, and those under `--out` that are still where they last ran."""
    paths = [*workspace.sweeps.glob("[!.]*"), *workspace.sweeps_elsewhere()]
    folders = map(SweepFolder, sorted(set(paths)))
    return [folder for folder in folders if folder.is_started]


def sweep_rows(workspace: Workspace) -> Iterator[list[str]]:
    """Yields a row under `HEADERS` for each sweep."""
    for folder in sweeps_of(workspace):
        try:
            record: SweepRecord[CellRecord] = SweepRecord.read(folder)
            facts = [", ".join(record.manifest.datasets), _state_of(record), _result_of(record)]
        except GspTuneError as error:
            facts = ["", "unreadable", str(error)]
        yield [str(folder.path), *facts, size_in_words(size_of(folder.path))]


def encoder_rows(workspace: Workspace) -> Iterator[list[str]]:
    """Yields a row under `HEADERS` for each cached encoder."""
    folders = sweeps_of(workspace)
    for path in sorted(workspace.root.glob("cache/encoders/[!.]*")):
        meta = bundle.meta if (bundle := Bundle.cached(path, "encoder")) else {"title": "damaged"}
        loss = f"{meta['losses'][-1]:.3g}" if meta.get("losses") else ""
        n_users = sum(folder.file("encoders", path.stem).exists() for folder in folders)
        yield [
            str(path),
            meta.get("title", ""),
            loss,
            counted(n_users, "sweep"),
            size_in_words(size_of(path)),
        ]


def removable(workspace: Workspace, older_than: float | None) -> list[Removal]:
    """Returns the caches that no kept sweep uses, and its sweeps unchanged for so many seconds.

    MLflow's store, the datasets, embedded texts and sweeps outside the workspace always stay.
    """
    manifests = {folder: folder.manifest() for folder in sweeps_of(workspace)}
    kept = [
        f for f, manifest in manifests.items() if _must_stay(f, manifest, workspace, older_than)
    ]
    for folder in kept:  # The list grows, since what a kept sweep names may name more.
        kept += [f for f in manifests if f not in kept and _names(manifests[folder], f.path)]
    removals = [Removal(f.path, "an old sweep") for f in manifests if f not in kept]
    if any(_is_running(folder) for folder in kept):
        return removals  # Its workers may be about to read any of the caches.
    for path in sorted(workspace.root.glob("cache/encoders/[!.]*")):
        if not any(
            f.file("encoders", path.stem).exists() or _names(manifests[f], path) for f in kept
        ):
            removals.append(Removal(path, "an encoder that no kept sweep uses"))
    for kind, why in (
        ("projections", "made again in seconds"),
        ("downloads", "a copy from MLflow"),
    ):
        path = workspace.root / "cache" / kind
        if path.exists() and not any(_names(manifests[folder], path) for folder in kept):
            removals.append(Removal(path, why))
    return removals


def size_of(path: Path) -> int:
    """Returns the bytes of a file, or of all files in a folder."""
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def size_in_words(size: int) -> str:
    """Formats a number of bytes."""
    return f"{size / 1e6:,.1f} MB"


def _must_stay(
    folder: SweepFolder, manifest: Manifest, workspace: Workspace, older_than: float | None
) -> bool:
    is_own = folder.path.resolve().parent == workspace.sweeps
    if older_than is None or not is_own or manifest.tracking.register_as:
        return True
    files = (file for file in folder.path.rglob("*") if file.is_file() and file.name != ".lock")
    last_change = max(file.stat().st_mtime for file in files)
    return last_change > time.time() - older_than or _is_running(folder)


def _names(manifest: Manifest, path: Path) -> bool:
    """Whether the sweep's space has that path, or one below it."""
    keys = json.dumps([manifest.paths, manifest.space and manifest.space.keys])
    quoted = json.dumps(str(path))
    return quoted in keys or f"{quoted[:-1]}/" in keys


def _is_running(folder: SweepFolder) -> bool:
    try:
        with folder.locked():
            return False
    except FolderBusyError:
        return True
    except OSError:  # No driver can be writing to a folder that is read-only.
        return False


def _state_of(record: SweepRecord[CellRecord]) -> str:
    done = sum(len(cell.trials) for cell in record.cells)
    planned = max(done, sum(cell.entry.budget for cell in record.cells))
    if _is_running(record.folder):
        return f"running, {done:,} of {counted(planned, 'trial')}"
    return f"{'finished' if record.ok else 'unfinished'}, {done:,} of {counted(planned, 'trial')}"


def _result_of(record: SweepRecord[CellRecord]) -> str:
    won = [cell for cell in record.cells if cell.winner]
    if record.cells[1:]:
        return f"{len(won):,} of {len(record.cells):,} cells have a winner"
    if not won:
        return ""
    if estimate := won[0].estimate:
        return f"expect {estimate}"
    score = won[0].roles[won[0].predicting_role].outcome.score
    return (
        "no estimate"
        if score is None
        else f"{percent(score)} validation {METRIC_WORDS[record.manifest.metric]}"
    )
