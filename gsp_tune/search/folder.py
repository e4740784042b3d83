"""A sweep's folder: the record that resuming, the report and MLflow all read."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import Timeout

from gsp_tune.data.graph import encoding_of
from gsp_tune.errors import GspTuneError, suggestion
from gsp_tune.search.records import TrialRecord, read_trials
from gsp_tune.storage import Bundle, digest, exclusive, read_document, write_document

PACKAGES = ("gsp-tune", "torch", "torch_geometric", "ray", "optuna", "mlflow", "numpy", "scipy")


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def existing(cls, path: str | Path) -> "SweepFolder":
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
        return (self.path / "sweep.json").exists()

    @property
    def optuna_db(self) -> Path:
        return self.path / "optuna.db"

    @contextmanager
    def locked(self) -> Iterator[None]:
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
        before, now = manifest["identity"], json.loads(json.dumps(identity))
        lines = [
            f"{key}: was {before.get(key, 'the default')}, now {now.get(key, 'the default')}"
            for key in before | now
            if before.get(key) != now.get(key)
        ]
        if (stored := manifest["encodings"]) is None:
            models = (Bundle.cached(path, "model") for path in self.path.glob("models/[!.]*"))
            stored = filter(None, (encoding_of(model.meta["schema"]) for model in models if model))
        if not lines and not set(stored) <= set(encodings):
            return ["dataset: its columns have other units or values than its models were made for"]
        return lines

    def start(self, description: dict[str, Any]) -> None:
        """Record what is being swept. A resumed sweep keeps its id and its first versions."""
        first = {
            "uid": uuid.uuid4().hex,
            "created": time.time(),
            "versions": {name: version(name) for name in PACKAGES},
        }
        before = self.manifest() if self.is_started else first
        write_document(self.path / "sweep.json", "sweep", before | description)

    def manifest(self) -> dict[str, Any]:
        return read_document(self.path / "sweep.json", "sweep")

    def trials(self, only: str | None = None) -> dict[str, list[TrialRecord]]:
        return read_trials(self.optuna_db, only)

    def selection(self) -> dict[str, dict[str, Any]]:
        """By cell: the winning `trial`, its `config`, the keys of its `roles` and `models`, and
        the `errors` of those that failed."""
        path = self.path / "selection.json"
        return read_document(path, "selection")["cells"] if path.exists() else {}

    def write_selection(self, cells: dict[str, dict[str, Any]]) -> None:
        write_document(self.path / "selection.json", "selection", {"cells": cells})

    def evaluation_path(self, key: str) -> Path:
        return self.path / "evaluations" / f"{key}.safetensors"

    def evaluation(self, key: str) -> Bundle:
        return Bundle.read(self.evaluation_path(key), "evaluation")

    def model_path(self, key: str) -> Path:
        return self.path / "models" / f"{key}.safetensors"

    def encoder_path(self, key: str) -> Path:
        return self.path / "encoders" / f"{key}.safetensors"

    def cell_named(self, wanted: str | None) -> str:
        """The cell with that name, or the only one that has all of its KEY=VALUE parts."""
        names = [cell["name"] for cell in self.manifest()["cells"]]
        parts = {part.strip() for part in wanted.split(",")} if wanted else set()
        found = [wanted] if wanted in names else [n for n in names if parts <= set(n.split(","))]
        if len(found) == 1 and found[0]:
            return found[0]
        if not found:
            raise GspTuneError(f"There is no cell '{wanted}'. {suggestion(wanted or '', names)}")
        raise GspTuneError(
            f"The sweep has {len(found)} such cells. Choose one, as --cell {found[0]}"
        )


class FolderBusyError(GspTuneError):
    pass


def slug(name: str) -> str:
    """A cell's name as part of a file name. Different names never give the same."""
    plain = name.replace("=", "-").replace(",", "_")
    safe = re.sub(r"[^A-Za-z0-9_.-]", "-", plain)[:150]
    return safe if safe == plain else f"{safe}-{digest(name)[:6]}"
