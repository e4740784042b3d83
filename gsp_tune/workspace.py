"""Where caches, sweeps and the default MLflow store live."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    """The folder of caches, sweeps and the default MLflow store, and where raw datasets are."""

    root: Path
    shared_data: Path | None = None
    """Raw datasets in PyG's layout. Never written to."""

    @classmethod
    def from_environment(cls) -> "Workspace":
        """Returns the workspace that `GSP_TUNE_HOME` and `GSP_TUNE_DATA` name."""
        data = os.environ.get("GSP_TUNE_DATA")
        root = Path(os.environ.get("GSP_TUNE_HOME") or "gsp-workspace").expanduser().resolve()
        return cls(root, Path(data).expanduser().resolve() if data else None)

    @property
    def downloads(self) -> Path:
        """The folder of fetched benchmarks, and of data that Python callers gave."""
        return self.root / "data"

    @property
    def sweeps(self) -> Path:
        """The folder in which a sweep goes when it has no `--out`."""
        return self.root / "sweeps"

    def note_sweep(self, folder: Path) -> None:
        """Remembers a sweep that is outside the workspace, for `list` and `clean`."""
        if folder.parent != self.sweeps:
            name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
            with suppress(OSError):  # Only those two commands would miss it.
                (self.root / "elsewhere").mkdir(parents=True, exist_ok=True)
                (self.root / "elsewhere" / name).write_bytes(os.fsencode(folder))

    def sweeps_elsewhere(self) -> list[Path]:
        """Returns the folders that `note_sweep` was told of."""
        return [Path(os.fsdecode(note.read_bytes())) for note in self.root.glob("elsewhere/*")]

    @property
    def mlflow_db(self) -> Path:
        """MLflow's store, unless `MLFLOW_TRACKING_URI` names another."""
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        """The files of MLflow's runs and models, unless a tracking server keeps them."""
        return self.root / "artifacts"

    @property
    def receipts(self) -> Path:
        """The folder of digests of the files that commands wrote outside a sweep's folder."""
        return self.root / "cache" / "predictions"

    def embedded_texts(self, revision: str) -> Path:
        """Returns the folder of the vectors that one revision of a text model has given."""
        return self.root / "cache" / "texts" / revision

    def cache(self, kind: str, key: str) -> Path:
        """Returns the path of a cached file, which is made again if it is lost."""
        return self.root / "cache" / kind / f"{key}.safetensors"
