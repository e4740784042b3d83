"""A sentence-transformers model: where its files are, which revision they are, and its vectors."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.storage import digest

FOR_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Settings, vocabularies and weights. Python files and pickles could run code, and are not fetched.
FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
OTHER_RUNTIMES = ("onnx/*", "openvino/*")
NO_EXTRA = "A text model needs sentence-transformers. Install it: pip install 'gsp-tune[text]'"
# On a CPU, larger batches gain nothing on short texts and are slower on long ones.
TEXTS_AT_ONCE = {"cpu": 32, "cuda": 256}

other_folders: dict[str, Path] = {}
"""By revision, a copy of a model's folder to use in place of the one that it was fitted with."""


@dataclass(frozen=True)
class LanguageModel:
    """One revision of a model. Its files are looked for only when a text has to be embedded."""

    name: str
    """Its name on the hub, or the whole path of its folder."""
    revision: str
    """Its commit on the hub, or a digest of its folder's files."""

    @classmethod
    def named(cls, given: str) -> "LanguageModel":
        """Finds a folder, or `NAME` or `NAME@REVISION` on the hub, and downloads it if need be."""
        _require_extra()
        if is_meant_as_folder(given):
            folder = _checked(Path(given).expanduser().resolve(), given)
            return cls(str(folder), _digest_of_folder(folder))
        name, revision = _name_and_revision(given)
        return cls(name, _from_the_hub(name, revision or None).name)

    @classmethod
    def of_schema(cls, schema: Mapping[str, Any] | None) -> "LanguageModel | None":
        """Returns the one that a fitted model's schema records, if any."""
        record = (schema or {}).get("text_model")
        return cls(record["name"], record["revision"]) if record else None

    def is_called(self, given: str) -> bool:
        """Whether `given` is its name on the hub, whichever revision that names today."""
        return _name_and_revision(given)[0] == self.name

    def __str__(self) -> str:
        return f"{Path(self.name).name} (revision {self.revision[:8]})"

    @property
    def is_in_a_folder(self) -> bool:
        """Whether it is the user's own copy, which no other machine can fetch."""
        return Path(self.name).is_absolute()

    def folder(self) -> Path:
        """Returns where its files are. Raises unless they are still those of its revision."""
        _require_extra()
        if not self.is_in_a_folder:
            return _from_the_hub(self.name, self.revision)
        folder = other_folders.get(self.revision, Path(self.name))
        if not folder.is_dir() or _digest_of_folder(folder) != self.revision:
            raise GspTuneError(
                f"The text model in {folder} has gone or changed since it was used. Put it back, "
                "or name a copy of it with dataset.text_model."
            )
        return folder

    def copy_to(self, target: Path) -> None:
        """Copies its files into a new folder, which then has the same revision."""
        folder = self.folder()
        for path in _files_of(folder):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / path, target / path)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Returns texts × width. It runs on a GPU if this machine has one."""
        return vectors_from(network_of(self), texts)


def is_meant_as_folder(given: str) -> bool:
    """Whether the name of a text model is a path. A name on the hub has at most one slash."""
    return given.startswith((".", "~", "/")) or given.count("/") > 1 or Path(given).is_dir()


def vectors_from(network: Any, texts: Sequence[str]) -> np.ndarray:
    """Returns rows of length one. Half precision is finer than what differs between machines."""
    batch = TEXTS_AT_ONCE.get(network.device.type, TEXTS_AT_ONCE["cpu"])
    vectors = network.encode(
        list(texts), batch_size=batch, normalize_embeddings=True, show_progress_bar=False
    )
    return vectors.astype(np.float16)


@lru_cache(maxsize=2)
def network_of(model: LanguageModel, device: str | None = None) -> Any:
    """Loads the `SentenceTransformer`. Its library takes seconds to import, so only this does."""
    folder = model.folder()
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        return SentenceTransformer(
            str(folder), device=device, trust_remote_code=False, local_files_only=True
        )
    except Exception as error:
        needs_code = "trust_remote_code" in str(error)
        why = "it needs code of its own, which is never run" if needs_code else one_line(error)
        raise GspTuneError(
            f"The text model {model.name} cannot be loaded: {why}. Try {FOR_ENGLISH}."
        ) from error


def _name_and_revision(given: str) -> tuple[str, str]:
    name, _, revision = given.partition("@")
    return name if "/" in name else f"sentence-transformers/{name}", revision


def _require_extra() -> None:
    if find_spec("sentence_transformers") is None:
        raise GspTuneError(NO_EXTRA)


def _from_the_hub(name: str, revision: str | None) -> Path:
    """A copy that is already here goes first, so that a new commit on the hub changes no sweep."""
    from huggingface_hub import snapshot_download

    wanted: dict[str, Any] = {
        "allow_patterns": list(FILES),
        "ignore_patterns": list(OTHER_RUNTIMES),
    }
    try:
        here = snapshot_download(name, revision=revision, local_files_only=True, **wanted)
        return _checked(Path(here), name)
    except (OSError, ValueError, GspTuneError):
        pass
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It would say the same at length.
    try:
        return _checked(Path(snapshot_download(name, revision=revision, **wanted)), name)
    except (OSError, ValueError) as error:
        raise GspTuneError(_why_not_fetched(name, revision, error)) from error


def _why_not_fetched(name: str, revision: str | None, error: Exception) -> str:
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    if isinstance(error, HfHubHTTPError | HFValidationError) or isinstance(
        error.__cause__, HfHubHTTPError
    ):
        wanted = f"{name}@{revision}" if revision else name
        return (
            f"The text model {wanted} is no folder here, and the hub does not give it out. Check "
            f"its name, or try {FOR_ENGLISH}."
        )
    return (
        f"The text model {name} is not on this machine, and the hub cannot be reached. Run "
        "`gsp-tune fetch` where there is a network, or name a folder that holds the model."
    )


def _checked(folder: Path, given: str) -> Path:
    if not folder.is_dir():
        raise GspTuneError(f"The text model's folder {given} does not exist. Check the path.")
    if not (any(folder.glob("*.json")) and any(folder.rglob("*.safetensors"))):
        raise GspTuneError(
            f"{given} is no sentence-transformers model with weights in a .safetensors file. Save "
            f"yours with SentenceTransformer.save, or try {FOR_ENGLISH}."
        )
    return folder


def _files_of(folder: Path) -> list[Path]:
    """Returns the files that make up the model in that folder, relative to it."""
    paths = (path.relative_to(folder) for pattern in FILES for path in folder.rglob(pattern))
    return sorted(path for path in paths if not path.parts[0].startswith("."))


def _digest_of_folder(folder: Path) -> str:
    return digest(*(folder / path for path in _files_of(folder)))
