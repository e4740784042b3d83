"""Where caches, sweeps and the default MLflow store live."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    root: Path
    shared_data: Path | None = None
    """Raw datasets in PyG's layout. Never written to."""

    @classmethod
    def from_environment(cls) -> "Workspace":
        data = os.environ.get("GSP_TUNE_DATA")
        root = Path(os.environ.get("GSP_TUNE_HOME") or "gsp-workspace").expanduser().resolve()
        return cls(root, Path(data).expanduser().resolve() if data else None)

    @property
    def downloads(self) -> Path:
        return self.root / "data"

    @property
    def sweeps(self) -> Path:
        return self.root / "sweeps"

    def cache(self, kind: str, key: str) -> Path:
        return self.root / "cache" / kind / f"{key}.safetensors"
