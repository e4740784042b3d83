"""A checked search space. Every error in it is reported at once, without importing PyTorch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from gsp_tune.config import spacefile
from gsp_tune.config.catalog import BENCHMARKS, Benchmark
from gsp_tune.config.conditions import view_names
from gsp_tune.config.conflicts import conflicts
from gsp_tune.config.datasets import FILE_KEYS, DatasetKeys, benchmark_meant
from gsp_tune.config.dimensions import AUTO, DATASET_KEYS, LISTS, RANGES, Dimension, shown
from gsp_tune.config.keys import Key, Mark, built, keys_of
from gsp_tune.config.options import GSmFPOptions
from gsp_tune.config.portfolio import checked_portfolio
from gsp_tune.config.registry import (
    BACKBONES,
    HEADS,
    METHODS,
    OBJECTIVES,
    PRUNERS,
    SAMPLERS,
    VIEWS,
    is_plugin,
    own_source,
)
from gsp_tune.config.settings import Resources, Search, Settings, Sweep, Tracking
from gsp_tune.config.trial_keys import CORE_KEYS, DatasetSpec, changes_encoder
from gsp_tune.errors import GspTuneError, suggestion

COMPONENTS = {"method": METHODS, "views": VIEWS, "head": HEADS, "pretrain.objective": OBJECTIVES}
"""The keys that name classes which can declare keys of their own."""
OTHER_CLASSES = {"backbone": BACKBONES, "search.sampler": SAMPLERS, "search.pruner": PRUNERS}
SETTING_KEYS = keys_of(Sweep, Search, Resources, Tracking)


@dataclass(frozen=True)
class Space:
    """A trial's keys, each `fixed` or a dimension, and the settings of their sweep."""

    settings: Settings
    fixed: dict[str, Any]
    dimensions: dict[str, Dimension]
    sources: dict[str, str]
    keys: Mapping[str, Key] = field(compare=False)
    """The declaration of each key that it sets."""
    overridden: frozenset[str] = frozenset()
    """The keys that were set on top of the space itself."""
    names: Mapping[str, str] = field(default_factory=dict)
    """By key, what a resumed sweep's record calls a file that has since been renamed."""
    has_target: bool = True
    """If false, it is only to pre-train with, and its source stands in for `dataset`."""
    written: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """All its keys as a file would have them, with whole paths."""

    def shown(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns a configuration's values as the record and its tables give them."""
        return {key: self.names.get(key, shown(key, value)) for key, value in values.items()}

    @property
    def most_shots(self) -> int | None:
        """The largest number that `shots` is set to."""
        return max((n for n in self.values_of("shots") if isinstance(n, int)), default=None)

    def values_of(self, key: str) -> list[Any]:
        """Returns the values of a key that has no continuous range, or none if it is unset."""
        if key in self.dimensions:
            return list(self.dimensions[key].finite or ())
        return [self.fixed[key]] if key in self.fixed else []


def load_space(
    space: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    needs_target: bool = True,
) -> Space:
    """Reads and checks a space, given as a file, a bundled name or a mapping, with its overrides.

    A relative path in a file starts from that file's folder. Any other starts from the working
    directory. Unless it `needs_target`, a source to pre-train on is enough.
    """
    overrides = spacefile.flattened(overrides or {})
    if isinstance(space, Mapping):
        written, folders = spacefile.flattened(space), {}
    else:
        path = spacefile.find_space(space)
        written = {"name": _sweep_name_for(path)} | spacefile.read_space(path)
        owners = map(spacefile.owner_of, written)
        folders = {key: path.parent for key in owners if key not in overrides}
    overridden = frozenset(map(spacefile.owner_of, overrides))
    flat = spacefile.overridden(written, overrides)
    source = flat.get("pretrain.dataset")
    if needs_target or flat.get("dataset") is not None or source in (None, "target", []):
        return _Checker(folders).check(flat, overridden)
    flat["dataset"] = source[0] if isinstance(source, list) else source
    folders["dataset"] = folders.get("pretrain.dataset", Path())
    return replace(_Checker(folders).check(flat, overridden), has_target=False)


def load_stored_space(
    written: Mapping[str, Any], overridden: Sequence[str], changes: Mapping[str, Any], folder: Path
) -> Space:
    """Checks what an earlier space had `written`, with changes. `folder` has its classes."""
    folders = {key: folder for key in written if key not in changes}
    keys = frozenset([*overridden, *map(spacefile.owner_of, changes)])
    return _Checker(folders).check(spacefile.overridden(written, changes), keys)


def _sweep_name_for(path: Path) -> str:
    dashed = "".join(character if character.isalnum() else "-" for character in path.stem)
    return dashed.strip("-")[:80] or "sweep"


def dataset_from(words: list[str], default: Any) -> DatasetSpec:
    """Reads a command's `DATASET dataset.KEY=VALUE ...`. Keys alone apply to `default`."""
    dataset = default
    if not re.match(r"dataset\.\w+=", words[0]):
        dataset, words = words[0].removeprefix("dataset="), words[1:]
        if dataset.startswith("{"):  # A mapping, written in YAML.
            dataset = spacefile.parse_overrides([f"_={dataset}"])["_"]
    overrides = spacefile.parse_overrides(words)
    for key in overrides:
        if not key.startswith("dataset."):
            raise GspTuneError(f"Only a dataset's keys can be set here, such as dataset.{key}.")
    merged = spacefile.overridden({"dataset": dataset}, overrides)["dataset"]
    return _Checker(folders={})._dataset("dataset", merged)


class _Checker:
    """Checks a space key by key. Each message is written to follow the name of its key.

    `folders` has, by key, the folder from which its relative paths start.
    """

    def __init__(self, folders: Mapping[str, Path]) -> None:
        self.folders = folders
        self.keys = SETTING_KEYS | CORE_KEYS | keys_of(GSmFPOptions)
        self.sources: dict[str, str] = {}
        self.unreadable_plugin = False

    def check(self, flat: Mapping[str, Any], overridden: frozenset[str]) -> Space:
        """Returns the space of those dotted keys, or raises one error that lists every problem."""
        errors = []
        checked: dict[str, Any] = {}
        # Components first: a user's class brings keys of its own.
        for key in sorted(flat, key=lambda key: key not in COMPONENTS):
            try:
                if self._is_known(key) and flat[key] is not None:
                    checked[key] = self._entry(key, flat[key])
            except GspTuneError as error:
                errors.append(f"{key}: {error}")
        if flat.get("dataset") is None:
            errors.append("dataset: is missing. Name a benchmark, or a folder of files.")
        if (objectives := checked.get("search.objectives")) and objectives[0] != "sparsity":
            checked.setdefault("search.metric", objectives[0])
        errors += conflicts(checked)
        if "search.portfolio" in checked and not errors:
            # Overriding a key of a bundled space must not make an error of that space's portfolio.
            excused = frozenset() if "search.portfolio" in overridden else overridden
            try:
                checked["search.portfolio"] = checked_portfolio(checked, excused, self._value)
            except GspTuneError as error:
                errors.append(f"search.portfolio: {error}")
        if errors:
            raise GspTuneError("\n  ".join(["The search space cannot be run:", *errors]))
        settings = _settings_of(checked)
        trial = {key: checked[key] for key in flat if key in checked and key not in SETTING_KEYS}
        dimensions = {key: value for key, value in trial.items() if isinstance(value, Dimension)}
        fixed = {key: value for key, value in trial.items() if key not in dimensions}
        written = {key: _as_written(checked[key]) for key in flat if key in checked}
        return Space(
            settings, fixed, dimensions, self.sources, self.keys, overridden, written=written
        )

    def _is_known(self, key: str) -> bool:
        """Whether the key is declared. Raises if not, unless an unreadable class may declare it."""
        for registry in COMPONENTS.values():
            if key not in self.keys and key in registry.own_keys:
                options = registry.resolve(registry.own_keys[key], {}).Options
                self.keys = keys_of(options, prefix=registry.prefix) | self.keys
        if key in self.keys:
            return True
        if key in spacefile.SECTIONS:
            inner = next(name for name in self.keys if name.startswith(f"{key}."))
            raise GspTuneError(f"is a section. Set its keys, such as {inner}.")
        if self.unreadable_plugin:
            return False  # It may well be that class's key.
        in_sections = [name for name in self.keys if name.endswith(f".{key}")]
        known = [
            *self.keys,
            *(name for registry in COMPONENTS.values() for name in registry.own_keys),
        ]
        meant = in_sections[0] if in_sections else key
        raise GspTuneError(f"is not a key. {suggestion(meant, known)}")

    def _entry(self, key: str, raw: Any) -> Any:
        """Checks what a space says of one key, and returns a value or a `Dimension`."""
        if key in SETTING_KEYS:
            return self._value(key, raw)
        if key == "lam" and isinstance(raw, str) and raw.casefold() == AUTO:
            return Dimension(AUTO, [self._value(key, 1e-4)])
        if key == "fold" and isinstance(raw, str) and raw.casefold() == "each":
            return Dimension("each", [])
        if isinstance(raw, list) and key != "pretrain.dataset":
            raise GspTuneError(
                f"a list needs a form that says how to search it. Write {{choice: {raw}}} to draw "
                "from it, grid to try every value, or each for a separate search per value."
            )
        if not isinstance(raw, dict):
            return self._value(key, raw)
        if key in DATASET_KEYS and not set(raw) & {*LISTS, *RANGES}:
            return self._value(key, raw)  # The mapping holds a dataset's keys, and is no form.
        return self._dimension(key, raw)

    def _dimension(self, key: str, raw: dict[Any, Any]) -> Dimension:
        """Checks a mapping such as `{choice: [1, 2]}`."""
        if len(raw) != 1:
            problem = f"takes one form, one of {', '.join(LISTS + RANGES)}."
            if key in DATASET_KEYS:
                problem += " Put a dataset's keys inside each of its entries."
            raise GspTuneError(problem)
        ((form, listed),) = raw.items()
        if form not in LISTS + RANGES:
            raise GspTuneError(f"'{form}' is not a form. {suggestion(str(form), LISTS + RANGES)}")
        if not isinstance(listed, list | tuple) or not listed:
            raise GspTuneError(f"{form} takes a list that is not empty.")
        if Mark.SEALED in self.keys[key].marks and form != "each":
            raise GspTuneError(
                "decides which labels are set aside for the test, so searching it would read "
                "sealed labels. Give one value, or use each."
            )
        values = [self._value(key, value) for value in listed]
        if form in RANGES:
            _check_range(key, form, values)
        elif len({str(shown(key, value)) for value in values}) < len(values):
            raise GspTuneError(f"{form} lists the same value, or file name, twice. List each once.")
        return Dimension(form, values)

    def _value(self, key: str, raw: Any) -> Any:
        """Checks a single value, and returns it in the form that a configuration holds."""
        if key == "pretrain.dataset" and isinstance(raw, list | tuple):
            return self._corpus(key, raw)
        if key in DATASET_KEYS:
            return self._dataset(key, raw)
        if key in ("name", "tracking.experiment") and isinstance(raw, int | float):
            raw = str(raw)
        if key == "views" and isinstance(raw, str):
            names = (
                self._component(key, name) if is_plugin(name) else name for name in view_names(raw)
            )
            raw = "+".join(names)
        value = _typed(self.keys[key].field, raw)
        if key in ("method", "head", "pretrain.objective", *OTHER_CLASSES):
            return self._component(key, value)
        if key == "search.start_from" or (
            key == "pretrain.checkpoint" and value and ":/" not in value
        ):
            return str(self._path(key, value))
        return value

    def _component(self, key: str, name: str) -> str:
        """Checks the name of a bundled class or of a user's, and returns its standard spelling."""
        registry = (COMPONENTS | OTHER_CLASSES)[key]
        if not is_plugin(name):
            if name.casefold() not in registry.bundled:
                raise GspTuneError(f"'{name}' is unknown. {suggestion(name, registry.bundled)}")
            return name.casefold()
        if registry.takes_installed and not name.rsplit(":", 1)[0].endswith(".py"):
            registry.resolve(name, {})
            return name
        # The flag stays set if a step below raises, since the class's keys are then unknown.
        was_unreadable = self.unreadable_plugin
        self.unreadable_plugin = True
        name = self._read_plugin(key, name)
        plugin = registry.resolve(name, self.sources)
        if key in COMPONENTS:
            self._add_keys(name, keys_of(plugin.Options, prefix=registry.prefix))
        self.unreadable_plugin = was_unreadable
        return name

    def _read_plugin(self, key: str, written: str) -> str:
        """Adds the text of a user's class to `sources`, and returns the name that it has there."""
        where, class_name = written.rsplit(":", 1)
        located = self._path(key, where) if where.endswith(".py") else where
        name, source = own_source(f"{located}:{class_name}")
        file_name = name.rsplit(":", 1)[0]
        for other_name, other_source in self.sources.items():
            if other_name.rsplit(":", 1)[0] == file_name and other_source != source:
                raise GspTuneError(
                    f"two different files are called {Path(where).name}. Rename one."
                )
        self.sources[name] = source
        return name

    def _add_keys(self, plugin: str, declared: dict[str, Key]) -> None:
        for key, declaration in declared.items():
            if key in CORE_KEYS or key in SETTING_KEYS or key in spacefile.SECTIONS:
                raise GspTuneError(
                    f"{plugin} declares '{key}', which is a key of every space. Rename it."
                )
            if declaration.field.is_required():
                raise GspTuneError(f"{plugin} declares '{key}' without a default. Give it one.")
        self.keys |= declared

    def _corpus(self, key: str, raw: Sequence[Any]) -> Any:
        """Checks a list of graphs to pre-train on. A list of one is returned as that graph."""
        specs = [self._dataset(key, entry) for entry in raw]
        if not specs or any(spec in specs[:i] for i, spec in enumerate(specs)):
            raise GspTuneError("a list must name one or more graphs, each of them once.")
        return specs if len(specs) > 1 else specs[0]

    def _benchmark(self, key: str, name: Any) -> Benchmark | None:
        return benchmark_meant(name, self.folders.get(key, Path()))

    def _dataset(self, key: str, raw: Any) -> str | dict[str, Any]:
        if isinstance(raw, dict):
            keys = DatasetKeys.of(raw).given
            if isinstance(keys.get("data"), list):
                raise GspTuneError("is a list. Put a dataset's keys inside each of its entries.")
            if self._benchmark(key, keys.get("data")):
                raise GspTuneError(f"{keys['data']} is a benchmark, which takes no keys.")
            files = [name for name in FILE_KEYS if name in keys]
            if (model := keys.get("text_model")) and any(
                p.is_dir() for p in self._places(key, model)
            ):
                files.append("text_model")  # Otherwise it is a name on the hub.
            if tables := keys.pop("labels", None):
                keys["labels"] = [str(self._path(key, str(table))) for table in tables]
            return keys | {name: str(self._path(key, str(keys[name]))) for name in files}
        text = str(raw)
        if benchmark := self._benchmark(key, text):
            return benchmark.name
        if key == "pretrain.dataset" and text.casefold() == "target":
            return "target"
        try:
            return str(self._path(key, text))
        except GspTuneError:
            hint = suggestion(text, [benchmark.name for benchmark in BENCHMARKS.values()])
            raise GspTuneError(f"'{text}' is no benchmark, folder or file. {hint}") from None

    def _places(self, key: str, text: str) -> list[Path]:
        """Where a relative path may lead: from the key's folder, or from the working directory."""
        return [
            folder / Path(text).expanduser() for folder in (self.folders.get(key, Path()), Path())
        ]

    def _path(self, key: str, text: str) -> Path:
        for path in self._places(key, text):
            if text and path.exists():
                return path.resolve()
        raise GspTuneError(f"{text} does not exist. Check the path.")


def _as_written(entry: Any) -> Any:
    if not isinstance(entry, Dimension):
        return entry
    is_bare = entry.form == AUTO or not entry.values
    return entry.form if is_bare else {entry.form: entry.values}


def _settings_of(checked: Mapping[str, Any]) -> Settings:
    sections = {
        section.prefix.removesuffix("."): built(section, checked)
        for section in (Search, Resources, Tracking)
    }
    # Unset keys stay unset, so that a resumed sweep can give them the defaults that it began with.
    top_level = built(Sweep, checked).model_dump(exclude_unset=True)
    return Settings.model_validate(top_level | sections)


def _choices_of(annotation: Any) -> tuple[Any, ...]:
    """Returns the values of a `Literal`, or of an optional one. Any other type has none."""
    if get_origin(annotation) is Union:
        members = [member for member in get_args(annotation) if member is not NoneType]
        if len(members) == 1:
            annotation = members[0]
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _typed(declared: FieldInfo, raw: Any) -> Any:
    """Converts a value to its key's type, and checks it against the key's limits."""
    kind: Any = declared.annotation
    choices = _choices_of(kind)
    if choices and isinstance(raw, str):
        if folded := [choice for choice in choices if str(choice).casefold() == raw.casefold()]:
            return folded[0]
        raise GspTuneError(f"'{raw}' is unknown. {suggestion(raw, map(str, choices))}")
    if isinstance(raw, bool) and bool not in (kind, *get_args(kind)):
        # pydantic would take it for 1 or 0.
        raise GspTuneError(f"cannot be {str(raw).lower()}. Give a value, or leave the key out.")
    limited: Any = Annotated[kind, *declared.metadata, None]
    try:
        return TypeAdapter(limited, config=ConfigDict(allow_inf_nan=False)).validate_python(raw)
    except ValidationError as error:
        said = (problem["msg"].removeprefix("Input should be ") for problem in error.errors())
        wanted = " or ".join(dict.fromkeys(said))
        raise GspTuneError(f"got {raw!r}, expected {wanted}.") from error


def _check_range(key: str, form: str, ends: list[Any]) -> None:
    if len(ends) != 2 or not all(type(end) in (int, float) for end in ends) or ends[0] >= ends[1]:
        raise GspTuneError(f"{form} takes two numbers, [low, high], the lower first.")
    if (form == "int") != isinstance(ends[0], int):
        right = "uniform or loguniform" if form == "int" else "int or choice"
        raise GspTuneError(f"{form} does not suit this key's numbers. Use {right}.")
    if form == "loguniform" and ends[0] <= 0:
        raise GspTuneError("loguniform needs a low end above zero.")
    if form != "int" and changes_encoder(key):
        raise GspTuneError(
            "changes the encoder, so every value drawn from a range would need its own "
            "pre-training. List a few values with choice."
        )
