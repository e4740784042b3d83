"""A cell: the part of a space that has its own study, budget and winner."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from pydantic import ValidationError

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.conditions import view_names
from gsp_tune.config.dimensions import AUTO, Dimension, shown
from gsp_tune.config.keys import Mark
from gsp_tune.config.registry import METHODS, VIEWS
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config
from gsp_tune.config.trial_keys import CORE_KEYS, changes_encoder, marked
from gsp_tune.errors import GspTuneError
from gsp_tune.metrics import column
from gsp_tune.search.controls import controls_of
from gsp_tune.storage import digest
from gsp_tune.training.inputs import encoder_settings

DEFAULT_TRIALS = 30
MOST_COMBINATIONS = 20_000
GRAPH_TASK_K = 20
# `lam: auto` lays a path in rounds, each from the sparsity of those before it.
ROUND, PATH_LENGTH = 4, 16
NOT_FOR = {"graph": ("readout", "diffusion", "spreading", "spread_by"), "node": ("pooling",)}
"""By task, the keys that mean nothing for it."""
ABSENT_UNLESS_SET = {"nonzeros", "spread_by", "text", "pretrain.keeps_input"}
"""Where such a key is searched, it needs a value even before one is drawn."""
DECIDING = marked(Mark.DECIDES)
"""The keys, such as `method`, whose values decide which other keys apply."""


@dataclass(frozen=True, eq=False)
class Cell:
    """One search within a sweep, in which each `each` key of the space has one value.

    A key that none of the cell's methods uses is no part of it.
    """

    keys: dict[str, Any]
    """The `each` keys, as they are shown."""
    fixed: dict[str, Any]
    searched: dict[str, Dimension]
    space: Space = field(repr=False)
    role: str = ""
    """If it serves another cell: the control that it is the search for, or `portfolio`."""

    @classmethod
    def of(cls, space: Space, each: dict[str, Any], task: str, skipped: list[str]) -> "Cell | None":
        """Returns the cell for those values of the `each` keys, or None if no method suits `task`.

        A sentence is added to `skipped` for each method that does not suit it.
        """
        fixed, searched = _keys_for_task(space, each, task)
        draft = cls(keys={}, fixed=fixed, searched=searched, space=space)
        dataset = shown("dataset", fixed["dataset"])
        draft._check_views_suit(task, dataset)
        suitable = []
        for method in draft.values_of("method"):
            if task in METHODS.resolve(method, space.sources).tasks:
                suitable.append(method)
            else:
                skipped.append(f"{method} does not apply to {dataset}, a {task} task")
        if not suitable:
            return None
        if "method" in searched:
            methods = replace(searched["method"], values=suitable)
            draft = replace(draft, searched=searched | {"method": methods})
        return draft.with_keys_in_use(each)

    def _check_views_suit(self, task: str, dataset: str) -> None:
        for views in self.values_of("views"):
            for name in view_names(views):
                if task not in VIEWS.resolve(name, self.space.sources).tasks:
                    suitable_space = "recommended" if task == "node" else "recommended-graphs"
                    raise GspTuneError(
                        f"views: {name} does not describe {task}s, and {dataset} is a {task} task. "
                        f"Leave it out, or use the space {suitable_space}."
                    )

    def rival(self, role: str) -> "Cell | None":
        """Returns the same search without the prompt (`no-prompt`) or its sparsity (`dense`).

        Returns None if no trial has what would be removed, or if nothing else is searched.
        """
        if not any(controls_of(config, [role]) for config in self.variants):
            return None
        imposed: dict[str, Any] = {"method": "no-prompt"} if role == "no-prompt" else {"lam": 0.0}
        dropped = {*imposed, "nonzeros"}
        fixed = {key: value for key, value in self.fixed.items() if key not in dropped} | imposed
        searched = {key: values for key, values in self.searched.items() if key not in dropped}
        each = {key: self.fixed[key] for key in self.keys if key not in dropped}
        draft = Cell(keys={}, fixed=fixed, searched=searched, space=self.space, role=role)
        rival = draft.with_keys_in_use(each)
        return rival if rival.searched else None

    def with_keys_in_use(self, each: Mapping[str, Any]) -> "Cell":
        """Returns the cell without the `each` keys and searched keys that no trial of it uses."""
        variants = [config.values for config in self.variants]
        shown_keys = {}
        for key, value in each.items():
            if taken := [values[key] for values in variants if key in values]:
                # A method may impose another value, and the cell is named for the one that runs.
                shown_keys[key] = shown(key, value if value in taken else taken[0])
        # The deciding keys come first, since their values say which others have to be drawn.
        order = [key for key in DECIDING if key in self.searched]
        order += [key for key in self.searched if key not in DECIDING]
        used = [key for key in order if any(key in values for values in variants)]
        return replace(self, keys=shown_keys, searched={key: self.searched[key] for key in used})

    @property
    def name(self) -> str:
        """The cell's name: `dataset=Cora,method=gsfp`, say, or `main`. A rival's has its role."""
        return f"{self.role} rival of {self.name_of_keys}" if self.role else self.name_of_keys

    @property
    def name_of_keys(self) -> str:
        """The part of its name that its `each` keys give."""
        return ",".join(f"{key}={value}" for key, value in self.keys.items()) or "main"

    def values_of(self, key: str) -> list[Any]:
        """Returns every value that a core key may have here. The key must not have a range."""
        if key in self.searched:
            return self.searched[key].values
        return [self.fixed.get(key, CORE_KEYS[key].field.default)]

    def config(self, drawn: Mapping[str, Any]) -> Config:
        """Returns the configuration in which the searched keys have the `drawn` values."""
        given = dict(self.fixed)
        for key in self.searched.keys() & ABSENT_UNLESS_SET:
            given[key] = self.searched[key].values[0]
        given.update(drawn)
        try:
            config = Config.of(given, self.space.sources)
            if config.views and config.method_class.needs_encoder():
                # Such a method acts through the encoder, and would do nothing in other views alone.
                given["views"] = f"{config.views.views}+encoded"
                return Config.of(given, self.space.sources)
            return config
        except ValidationError as error:  # A rule of a user's own Options class.
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise GspTuneError(f"Cell {self.name}: {'; '.join(problems)}.") from error

    def drawn_in(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the searched keys of a trial's `values`, which show a file by its name alone."""
        drawn = {key: values[key] for key in self.searched if key in values}
        for key, name in drawn.items():
            drawn[key] = next((v for v in self.searched[key].values if shown(key, v) == name), name)
        return drawn

    def applying(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of the drawn values that the configuration uses."""
        values = self.config(drawn).values
        # Drawn views are used also where `config` adds one to them.
        used = (key for key in drawn if key in values)
        return {key: drawn[key] for key in used if key == "views" or values[key] == drawn[key]}

    @cached_property
    def variants(self) -> list[Config]:
        """A configuration for each combination of the deciding keys that are searched."""
        deciding = [key for key in self.searched if key in DECIDING]
        return [self.config(drawn) for drawn in self._combinations_of(deciding)]

    def uses(self, key: str) -> bool:
        """Whether some trial has the key, at a value that the space gives it."""
        if key not in marked(Mark.IMPOSED):
            is_given = key in self.fixed or key in self.searched
            return is_given and any(key in config.values for config in self.variants)
        # A method may impose its own value on this key, so having the key is not enough.
        wanted = self.space.values_of(key)
        configs = self.variants
        if wanted and key in self.searched and key not in DECIDING:
            configs = [config.changed({key: value}) for config in configs for value in wanted]
        # Without views there is no key `head`, and yet the head is the linear one.
        implied = "linear" if key == "head" else None
        return any(
            not config.baseline and config.values.get(key, implied) in wanted for config in configs
        )

    @cached_property
    def encoder_variants(self) -> list[Config]:
        """Configurations that between them use every encoder of the cell."""
        keys = [key for key in self.searched if changes_encoder(key) or key in DECIDING]
        return list(map(self.config, self._combinations_of(keys)))

    @cached_property
    def distinct_encoders(self) -> list[Config]:
        """One of those for each setting of the encoder."""
        having = (config for config in self.encoder_variants if config.has_encoder)
        return list({digest(encoder_settings(config)): config for config in having}.values())

    @cached_property
    def is_grid(self) -> bool:
        """Whether its points are tried in order, and not drawn."""
        forms = {dimension.form for dimension in self.searched.values()}
        return forms <= {"grid", AUTO} or self.space.settings.search.sampler == "grid"

    @property
    def objectives(self) -> list[str]:
        """The figures that its study maximises, by their names in `trials.csv`."""
        search = self.space.settings.search
        return [column("val", search.metric), *(() if self.role else search.objectives[1:])]

    @property
    def finds_lambda(self) -> bool:
        """Whether it has `lam: auto`: on a grid a path for each point, and else a range."""
        return "lam" in self.searched and self.searched["lam"].form == AUTO

    @cached_property
    def points(self) -> list[dict[str, Any]] | None:
        """The searched values of each distinct configuration, or None if there are too many.

        Under `lam: auto`, a point's `lam` is its step along the path, since λ is not known yet.
        """
        sizes = [
            len(dimension.finite) if dimension.finite else math.inf
            for dimension in self.searched.values()
        ]
        if not self.is_grid and math.prod(sizes) > MOST_COMBINATIONS:
            return None
        applying = map(self.applying, self._combinations_of(list(self.searched)))
        points = list({digest(point): point for point in applying}.values())
        return self._with_paths(points) if self.finds_lambda else points

    def _with_paths(self, points: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Turns each point that has `lam` into a path. The paths share the budget equally."""
        with_lam = [point for point in points if "lam" in point]
        without_lam = [point for point in points if "lam" not in point]
        length = PATH_LENGTH
        if trials := self.space.settings.search.trials:
            length = max(1, math.ceil((trials - len(without_lam)) / len(with_lam)))
        steps = combinations({"lam": range(length), "the grid": with_lam})
        return without_lam + [step["the grid"] | {"lam": step["lam"]} for step in steps]

    @cached_property
    def budget(self) -> int:
        """The number of trials that the cell will run."""
        most = MOST_COMBINATIONS if self.is_grid else DEFAULT_TRIALS
        trials = self.space.settings.search.trials or most
        return trials if self.points is None else min(len(self.points), trials)

    @cached_property
    def default(self) -> Config:
        """The configuration with each searched key as near to its default as the space allows."""
        nearest = {
            key: dimension.nearest(self.space.keys[key].field.default)
            for key, dimension in self.searched.items()
        }
        # A key's default may depend on the deciding keys, so those are settled first.
        defaults = self.config({key: nearest[key] for key in nearest if key in DECIDING}).values
        for key, dimension in self.searched.items():
            if key in defaults and key not in DECIDING:
                nearest[key] = dimension.nearest(defaults[key])
        return self.config(nearest)

    def default_of(self, key: str) -> Any:
        """Returns a searched key's value in `default`, or its first if it does not apply there."""
        return self.searched[key].nearest(self.default.values.get(key))

    def _combinations_of(self, keys: list[str]) -> Iterator[dict[str, Any]]:
        """Yields every way to set those searched keys. A continuous range gives its two ends."""
        return combinations(
            {key: self.searched[key].finite or self.searched[key].values for key in keys}
        )


def _keys_for_task(
    space: Space, each: dict[str, Any], task: str
) -> tuple[dict[str, Any], dict[str, Dimension]]:
    """Returns a cell's fixed and searched keys, with the defaults of its dataset and task."""
    fixed = space.fixed | each
    searched = {key: dimension for key, dimension in space.dimensions.items() if key not in each}
    is_few_shot = benchmark_named(fixed["dataset"]) and "fold" not in fixed
    fixed.setdefault("shots", 1 if is_few_shot else "all")
    for key in NOT_FOR[task]:
        # A default does no harm, and a winner's `best.yaml` spells out that of `pooling`.
        if fixed.get(key) != CORE_KEYS[key].field.default:
            fixed.pop(key, None)
        searched.pop(key, None)
    if task == "graph":
        fixed = {"k": GRAPH_TASK_K} | fixed | {"readout": "subgraph"}
    return fixed, searched


def combinations(listed: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields every way to give each key one of its listed values."""
    if (count := math.prod(map(len, listed.values()))) > MOST_COMBINATIONS:
        raise GspTuneError(
            f"The space has {count:,} combinations of {', '.join(listed)}; the limit is "
            f"{MOST_COMBINATIONS:,}. List fewer values."
        )
    return (dict(zip(listed, values, strict=True)) for values in product(*listed.values()))
