"""Atomic, versioned files: JSON documents, and bundles (safetensors with a JSON header)."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import AcquireReturnProxy, FileLock
from safetensors import SafetensorError, safe_open

from gsp_tune.errors import CorruptFileError, GspTuneError
from gsp_tune.migrations import MIGRATIONS

# Raise a version when its layout changes, and migrate older files in `migrations.py`, or by
# a default in `record/`.
FORMAT_VERSIONS = {
    "dataset": 6,
    "projection": 1,
    "texts": 1,
    "encoder": 2,
    "model": 8,
    "evaluation": 5,
    "sweep": 9,
    "selection": 6,
    "held-out": 1,
    "fit": 3,
    "mlflow-runs": 1,
    "labelled": 1,
    "portrait": 1,
}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes `path`'s place only once it is written in full."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def exclusive(path: Path, blocking: bool = True) -> AcquireReturnProxy:
    """Locks `path`. The kernel holds the lock, so it ends with its process however that ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path, fallback_to_soft=False).acquire(blocking=blocking)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK):
            raise
        raise GspTuneError(
            f"The file system of {path.parent} has no locks, which keep two commands from writing "
            "at once. Use a folder on another file system, or mount this one with the option flock."
        ) from error


def write_file(path: Path, content: str | bytes) -> None:
    """Writes the file whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def write_document(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Writes `content` as JSON, with its kind and the version of its format."""
    write_file(path, json.dumps(_stamped(kind, content), indent=1, ensure_ascii=False))


def read_document(path: Path, kind: str) -> dict[str, Any]:
    """Reads a JSON document of that kind, migrated to the current format."""
    try:
        return _checked(path, kind, json.loads(path.read_bytes()), {})
    except ValueError as error:
        raise CorruptFileError(f"{path} is damaged ({error}). Restore it from a copy.") from error


@dataclass(frozen=True)
class Bundle:
    """Named arrays and what describes them. Reading one never runs code."""

    kind: str
    arrays: dict[str, np.ndarray]
    meta: dict[str, Any]

    def write(self, path: Path) -> None:
        """Writes the bundle whole or not at all."""
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        header = {"gsp_tune": json.dumps(_stamped(self.kind, self.meta))}
        write_file(path, safetensors.numpy.save(arrays, header))

    @classmethod
    def read(cls, path: Path, kind: str) -> "Bundle":
        """Reads a bundle of that kind, migrated to the current format."""
        try:
            with safe_open(path, "numpy") as file:
                meta = json.loads((file.metadata() or {}).get("gsp_tune", "{}"))
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                return cls(kind, arrays, _checked(path, kind, meta, arrays))
        except (SafetensorError, ValueError) as error:
            raise CorruptFileError(
                f"{path} is damaged, or is not a gsp-tune {kind} file ({error})."
            ) from error

    @classmethod
    def cached(cls, path: Path, kind: str) -> "Bundle | None":
        """Returns the bundle, or None if it is missing or damaged and so has to be made."""
        try:
            return cls.read(path, kind)
        except (FileNotFoundError, CorruptFileError):
            return None


def copy_arrays(source: Path, kind: str, prefixes: tuple[str, ...], target: Path) -> None:
    """Copies a bundle, keeping only the arrays whose names start with one of the prefixes."""
    bundle = Bundle.read(source, kind)
    kept = {name: array for name, array in bundle.arrays.items() if name.startswith(prefixes)}
    Bundle(kind, kept, bundle.meta).write(target)


def json_array(value: object) -> np.ndarray:
    """Returns the value's JSON as an array of bytes, since a header is limited to 100 MB."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the arrays whose names start with `prefix`, with the prefix removed."""
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Puts `prefix` before the name of each array. It is the inverse of `under`."""
    return {prefix + name: array for name, array in arrays.items()}


def digest(*parts: Any) -> str:
    """Returns a short hash of arrays, files' contents and anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        elif isinstance(part, Path):
            with part.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        else:
            total.update(json.dumps(part, sort_keys=True).encode() + b"\n")
    return total.hexdigest()[:16]


def _stamped(kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": kind, "format_version": FORMAT_VERSIONS[kind], **content}


def _checked(path: Path, kind: str, content: dict[str, Any], arrays: Any) -> dict[str, Any]:
    """Checks the stamp that `_stamped` added, removes it, and migrates an older format in place."""
    if content.pop("format", None) != kind:
        raise CorruptFileError(f"{path} is not a gsp-tune {kind} file.")
    if (version := content.pop("format_version")) > FORMAT_VERSIONS[kind]:
        raise GspTuneError(f"{path} was written by a newer gsp-tune. Upgrade to open it.")
    for older in range(version, FORMAT_VERSIONS[kind]):
        if migrate := MIGRATIONS.get((kind, older)):
            migrate(content, arrays)
    return content
