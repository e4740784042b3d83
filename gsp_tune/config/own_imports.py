"""The user's own modules that a plug-in imports. A change to one changes what it computes."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def own_imports(source: str) -> dict[str, str]:
    """Returns, by name, a digest of each of the user's modules that `source` imports.

    It follows imports from module to module, but not into installed libraries. It runs none of
    them.
    """
    digests: dict[str, str] = {}
    waiting = list(_imported_names(source, ""))
    while waiting:
        for name, spec in _own_modules_along(waiting.pop()):
            if spec.origin and name not in digests:
                content = Path(spec.origin).read_bytes()
                digests[name] = hashlib.sha256(content).hexdigest()[:12]
                if spec.origin.endswith(".py"):
                    waiting += _imported_names(content, spec.parent or "")
    return dict(sorted(digests.items()))


def _imported_names(source: str | bytes, package: str) -> Iterator[str]:
    """Yields each dotted name that is imported. Its last part may be a name inside a module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _own_modules_along(dotted: str) -> Iterator[tuple[str, ModuleSpec]]:
    """Yields a, a.b and a.b.c for `a.b.c`, as far as they are modules of the user's."""
    parts, folders = dotted.split("."), sys.path
    if parts[0] in sys.stdlib_module_names or parts[0] == "gsp_tune":
        return
    for count in range(1, len(parts) + 1):
        name = ".".join(parts[:count])
        spec = PathFinder.find_spec(name, folders)
        if spec is None or LIBRARY_FOLDERS & set(Path(spec.origin or "").parts):
            return
        yield name, spec
        folders = list(spec.submodule_search_locations or ())
