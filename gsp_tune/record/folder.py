"""A sweep's folder: the record that resuming, the report and MLflow all read."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from gsp_tune.data.graph import encoding_of
from gsp_tune.errors import GspTuneError
from gsp_tune.record.documents import Manifest, Selection
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.record.journal import Journal
from gsp_tune.record.old_database import copy_to_journal, open_database
from gsp_tune.record.trials import TrialRecord, read_trials
from gsp_tune.storage import Bundle, digest, exclusive, read_document, write_document


class SweepFolder:
    """Where each part of the record is, and reading it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.optuna_log, self.optuna_db = path / "optuna.log", path / "optuna.db"
        self.manifest_path, self.selection_path = path / "sweep.json", path / "selection.json"
        self.ledger_path = path / "mlflow.json"

    @classmethod
    def existing(cls, path: str | Path) -> "SweepFolder":
        """Raises unless a sweep has been started there."""
        folder = cls(Path(path).resolve())
        if not folder.is_started:
            raise GspTuneError(f"{path} is not a sweep's folder: it has no sweep.json.")
        return folder

    @classmethod
    def choose(cls, base: Path, fresh: bool, latest: bool) -> "SweepFolder":
        """`base`; or of base, base-2, base-3, … the first unused (`fresh`) or the last used."""
        folder, number = cls(base), 1
        while fresh or latest:
            following = cls(base.with_name(f"{base.name}-{number + 1}"))
            if not (folder if fresh else following).is_started:
                break
            folder, number = following, number + 1
        return folder

    @property
    def is_started(self) -> bool:
        """Whether it has a manifest."""
        return self.manifest_path.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Admits one driver at a time."""
        try:
            held = exclusive(self.path / ".lock", blocking=False)
        except Timeout:
            raise FolderBusyError(
                f"Another gsp-tune is running in {self.path}. "
                "Wait for it, or start a separate sweep with --fresh."
            ) from None
        with held:
            yield

    def check_usable_for(self, identity: dict[str, Any], encodings: list[str]) -> None:
        """Raises unless the folder is empty, or holds that very sweep."""
        if not self.is_started:
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise GspTuneError(
                    f"{self.path} holds other files, which a sweep could overwrite. "
                    "Give --out a new or empty folder."
                )
        elif lines := self.differences(identity, encodings):
            raise GspTuneError(
                "\n  ".join([f"{self.path} holds a sweep of a different space:", *lines])
                + "\nUndo the change to resume it, or use --fresh or another --out."
            )

    def differences(self, identity: dict[str, Any], encodings: list[str]) -> list[str]:
        """What keeps a sweep with that identity, on columns so encoded, from resuming this one."""
        manifest = self.manifest()
        before, now = manifest.identity, json.loads(json.dumps(identity))
        lines = [
            f"{key}: was {before.get(key, 'the default')}, now {now.get(key, 'the default')}"
            for key in before | now
            if before.get(key) != now.get(key)
        ]
        stored = manifest.encodings
        if stored is None:
            models = (Bundle.cached(path, "model") for path in self.path.glob("models/[!.]*"))
            schemas = [model.meta["schema"] for model in models if model]
            stored = list(filter(None, map(encoding_of, schemas)))
        if not lines and not set(stored) <= set(encodings):
            return ["dataset: its columns have other units or values than its models were made for"]
        return lines

    def manifest(self) -> Manifest:
        """What is being swept."""
        return Manifest.read(self.manifest_path)

    def trials(self, only: str | None = None) -> dict[str, list[TrialRecord]]:
        """The finished trials of each cell, or of `only` one."""
        if self._has_database_only:
            with open_database(self.optuna_db) as database:
                return read_trials(database, only)
        return read_trials(Journal(self.optuna_log), only)

    def journal(self) -> Journal:
        """The studies, for the driver that holds the lock. An older sweep's are first copied from
        its `optuna.db`, which stays as it is and is not read again."""
        if self._has_database_only:
            copy_to_journal(self.optuna_db, self.optuna_log)
        return Journal(self.optuna_log)

    @property
    def _has_database_only(self) -> bool:
        # Optuna makes an empty journal wherever it is asked to open one.
        has_journal = self.optuna_log.exists() and self.optuna_log.stat().st_size > 0
        return self.optuna_db.exists() and not has_journal

    def selection(self) -> Selection:
        """Empty until a cell has ended."""
        path = self.selection_path
        return Selection.read(path) if path.exists() else Selection(cells={})

    def evaluation(self, key: str) -> Evaluation | None:
        """Returns the evaluation, or None if it has yet to be computed."""
        return Evaluation.read(self.file("evaluations", key))

    def labelled_ids(self, splits: str) -> list[str] | None:
        """The items whose labels those splits may train on. An earlier release kept no list."""
        path = self.path / "labelled" / f"{splits}.json"
        return read_document(path, "labelled")["ids"] if path.exists() else None

    def note_labelled(self, splits: str, ids: list[str]) -> None:
        """Stores that list, since the data's files may gain labels later."""
        write_document(self.path / "labelled" / f"{splits}.json", "labelled", {"ids": ids})

    def portrait_path(self, model_key: str) -> Path:
        """Where the portrait of that model is, or would be."""
        return self.path / "portraits" / f"{model_key}.json"

    def file(self, kind: Literal["evaluations", "fits", "models", "encoders"], key: str) -> Path:
        """Where the bundle of that kind and key is, or would be."""
        return self.path / kind / f"{key}.safetensors"


class FolderBusyError(GspTuneError):
    """Another driver holds the folder's lock."""


def slug(name: str) -> str:
    """A cell's name as part of a file name. Different names never give the same."""
    plain = name.replace("=", "-").replace(",", "_")
    safe = re.sub(r"[^A-Za-z0-9_.-]", "-", plain)[:150]
    return safe if safe == plain else f"{safe}-{digest(name)[:6]}"
