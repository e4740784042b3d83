"""The one rule for the files that a command writes outside a sweep's folder.

A file is replaced only if gsp-tune wrote it there and nobody has changed it since. The workspace
knows that from a receipt, which holds the digest of what was last written to the path.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gsp_tune.errors import GspTuneError
from gsp_tune.storage import digest, replacing, write_file
from gsp_tune.workspace import Workspace


@dataclass(frozen=True)
class Outputs:
    """The files that `--to` names."""

    paths: Sequence[Path]
    workspace: Workspace
    looks_unchanged: Callable[[Path], bool] | None = None
    """Judges by its content a file that has no receipt. Without this, such a file is kept."""

    def require_replaceable(self) -> None:
        """Raises if a file may not be replaced, so that a command can stop before slow work."""
        for path in self.paths:
            self._require_replaceable(path)

    @contextmanager
    def drafts(self) -> Iterator[list[Path]]:
        """Yields a temporary file for each path. They replace the paths only if all may."""
        try:
            with ExitStack() as stack:
                # Resolved, so that a symbolic link stays one.
                drafts = [stack.enter_context(replacing(path.resolve())) for path in self.paths]
                yield drafts
                for path, draft in zip(self.paths, drafts, strict=True):
                    # Whoever wrote the file, nothing is lost if its content stays the same.
                    if not (path.is_file() and digest(path) == digest(draft)):
                        self._require_replaceable(path)
        except OSError as error:
            raise GspTuneError(
                f"Cannot write {' and '.join(map(str, self.paths))} ({error.strerror or error}). "
                "Give --to another place."
            ) from error
        with suppress(OSError):  # A read-only workspace keeps no receipts.
            for path in self.paths:
                write_file(self._receipt(path), digest(path))

    def _require_replaceable(self, path: Path) -> None:
        if not path.exists():
            return
        if not path.is_file():
            raise GspTuneError(f"{path} is a folder or a device. Give --to a file name.")
        if path.stat().st_size and not self._is_as_written(path):
            raise GspTuneError(
                f"{path} exists, and may hold work that gsp-tune did not write. "
                "Give --to another name, or delete it."
            )

    def _is_as_written(self, path: Path) -> bool:
        receipt = self._receipt(path)
        if receipt.exists():
            if receipt.read_text() == digest(path):
                return True
            # A receipt that cannot be renewed may be older than the last write, and proves nothing.
            if os.access(receipt.parent, os.W_OK):
                return False
        return self.looks_unchanged is not None and self.looks_unchanged(path)

    def _receipt(self, path: Path) -> Path:
        return self.workspace.receipts / digest(str(path.resolve()))
