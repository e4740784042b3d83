"""Reading a space and its overrides into dotted keys. `space.py` checks what they say."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from gsp_tune.errors import GspTuneError, suggestion

SECTIONS = ("pretrain", "search", "resources", "tracking")
# Keys whose value is itself a mapping, of which an override may set one entry.
MAPPINGS = (
    "dataset",
    "pretrain.dataset",
    "tracking.tags",
    "search.sampler_args",
    "search.pruner_args",
)
MOST_BYTES = 1_000_000
MOST_DEPTH = 20


class _Loader(yaml.SafeLoader):
    """A safe loader that refuses a repeated key, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"'{key.value}' is set twice", key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _decimal(loader: Any, node: Any) -> int | str:
    # YAML 1.1 reads 010 as eight and 1:30 as ninety.
    plain = re.fullmatch(r"[-+]?(0|[1-9][0-9_]*)", node.value)
    return loader.construct_yaml_int(node) if plain else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _decimal)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def bundled_spaces() -> dict[str, Path]:
    """Returns the file of each bundled space, by name."""
    package = Path(__file__).parents[1]
    # Inside the package in a wheel, beside it in a checkout.
    folder = package / "search_spaces"
    folder = folder if folder.is_dir() else package.parent / "search_spaces"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_space(name: str | Path) -> Path:
    """Returns the file of that name if there is one, and else the bundled space's."""
    if Path(name).is_file():
        return Path(name)
    bundled = bundled_spaces()
    if path := bundled.get(str(name).casefold().removesuffix(".yaml")):
        return path
    raise GspTuneError(
        f"'{name}' is not a file or a bundled space. {suggestion(str(name), bundled)}"
    )


def read_space(path: Path) -> dict[str, Any]:
    """Returns a file's keys in dotted form, not yet checked."""
    if path.stat().st_size > MOST_BYTES:
        raise GspTuneError(f"{path} is over 1 MB, too large to be a search space. Check the path.")
    document = _parsed(path.read_bytes(), str(path))
    if not isinstance(document, dict):
        raise GspTuneError(f"{path} must hold keys and values, such as 'dataset: Cora'.")
    return flattened(document)


def parse_overrides(texts: Iterable[str]) -> dict[str, Any]:
    """Reads `KEY=VALUE` words, whose values are YAML."""
    overrides = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise GspTuneError(f"'{text}' is not KEY=VALUE. Quote a value that has spaces in it.")
        overrides[key.strip()] = _parsed(value, text)
    return overrides


def flattened(document: Mapping[Any, Any]) -> dict[str, Any]:
    """Turns sections into dotted keys: `{search: {trials: 5}}` into `{search.trials: 5}`."""
    flat: dict[str, Any] = {}
    for key, value in document.items():
        if key in SECTIONS and isinstance(value, Mapping | None):
            flat |= {f"{key}.{inner}": v for inner, v in (value or {}).items()}
        else:
            flat[str(key)] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turns dotted keys into sections. It is the inverse of `flattened`."""
    document: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, inner = key.partition(".")
        if inner:
            document.setdefault(section, {})[inner] = value
        else:
            document[key] = value
    return document


def overridden(flat: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Applies the overrides. A key such as `dataset.label` goes into its owner's mapping."""
    merged: dict[str, Any] = {}
    for layer in (flat, overrides):
        merged |= {key: value for key, value in layer.items() if owner_of(key) == key}
        for key, value in layer.items():
            if (owner := owner_of(key)) != key:
                mapping = merged.get(owner)
                if not isinstance(mapping, dict):
                    mapping = {} if mapping is None else {"data": mapping}
                merged[owner] = mapping | {key.removeprefix(f"{owner}."): value}
    return merged


def owner_of(key: str) -> str:
    """Returns the key whose mapping holds `key`, as `dataset` does `dataset.label`, or `key`."""
    return next((name for name in MAPPINGS if key.startswith(f"{name}.")), key)


def _parsed(text: str | bytes, where: str) -> Any:
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _limit_aliases(root, 10 * len(text) + 10_000, where)
        return loader.construct_document(root)
    except RecursionError:
        raise GspTuneError(f"{where[:200]} is nested too deeply. Flatten it.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise GspTuneError(f"{where}{line} is not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise GspTuneError(f"{where} is not UTF-8 text. Save it as UTF-8.") from error


def _limit_aliases(root: yaml.Node, most_characters: int, where: str) -> None:
    """Raises if the document, with its aliases spelled out, would be too long or too deep.

    A few aliases of aliases spell out to gigabytes, and one inside its own anchor never ends.
    """
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        most_characters -= 1 + len(node.value)
        if depth > MOST_DEPTH or most_characters < 0:
            raise GspTuneError(
                f"{where[:200]}, line {node.start_mark.line + 1}: this is nested too deeply, or "
                "its YAML aliases (*name) repeat too much or contain themselves. Write it out."
            )
        if isinstance(node, yaml.MappingNode):
            pending += [(part, depth + 1) for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(part, depth + 1) for part in node.value]
