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
from gsp_tune.search.controls import controls_of
from gsp_tune.storage import digest

DEFAULT_TRIALS = 30
MOST_COMBINATIONS = 20_000
GRAPH_TASK_K = 20
# `lam: auto` lays a path in rounds, each from the sparsity of those before it.
ROUND, PATH_LENGTH = 4, 16
NOT_FOR = {"graph": ("readout", "diffusion", "spreading"), "node": ("pooling",)}
DECIDING = marked(Mark.DECIDES)


@dataclass(frozen=True, eq=False)
class Cell:
    """One value for each `each` key. A key that none of its methods uses is no part of it."""

    keys: dict[str, Any]
    """The `each` keys, as they are shown."""
    fixed: dict[str, Any]
    searched: dict[str, Dimension]
    space: Space = field(repr=False)
    role: str = ""
    """The control that it is the search for, if it is another cell's rival."""

    @classmethod
    def of(cls, space: Space, each: dict[str, Any], task: str, skipped: list[str]) -> "Cell | None":
        """None if no method of it suits the `task`; `skipped` gets each one that does not."""
        fixed, dataset = space.fixed | each, shown("dataset", (space.fixed | each)["dataset"])
        searched = {key: values for key, values in space.dimensions.items() if key not in each}
        few_shot = benchmark_named(fixed["dataset"]) and "fold" not in fixed
        fixed.setdefault("shots", 1 if few_shot else "all")
        for keys, key in product((fixed, searched), NOT_FOR[task]):
            keys.pop(key, None)
        if task == "graph":
            fixed = {"k": GRAPH_TASK_K} | fixed | {"readout": "subgraph"}
        draft = cls({}, fixed, searched, space)
        for name in (name for views in draft.values_of("views") for name in view_names(views)):
            if task not in VIEWS.resolve(name, space.sources).tasks:
                suitable = "recommended" if task == "node" else "recommended-graphs"
                raise GspTuneError(
                    f"views: {name} does not describe {task}s, and {dataset} is a {task} task. "
                    f"Leave it out, or use the space {suitable}."
                )
        named = draft.values_of("method")
        methods = [m for m in named if task in METHODS.resolve(m, space.sources).tasks]
        skipped += [
            f"{m} does not apply to {dataset}, a {task} task" for m in named if m not in methods
        ]
        if not methods:
            return None
        if "method" in searched:
            searched["method"] = replace(searched["method"], values=methods)
        return draft._with_keys_in_use(each)

    def rival(self, role: str) -> "Cell | None":
        """The same search without the prompt (`no-prompt`), or without its sparsity (`dense`).
        None if no trial has that part, or if nothing else is searched."""
        if not any(controls_of(config, [role]) for config in self.variants):
            return None
        imposed: dict[str, Any] = {"method": "no-prompt"} if role == "no-prompt" else {"lam": 0.0}
        dropped = {*imposed, "nonzeros"}
        fixed = {key: value for key, value in self.fixed.items() if key not in dropped} | imposed
        searched = {key: values for key, values in self.searched.items() if key not in dropped}
        each = {key: self.fixed[key] for key in self.keys if key not in dropped}
        rival = Cell({}, fixed, searched, self.space, role)._with_keys_in_use(each)
        return rival if rival.searched else None

    def _with_keys_in_use(self, each: Mapping[str, Any]) -> "Cell":
        """Named by those of the `each` keys, and searching those keys, that some trial has."""
        variants, shown_keys = [config.values for config in self.variants], {}
        for key, value in each.items():
            if taken := [values[key] for values in variants if key in values]:
                shown_keys[key] = shown(key, value if value in taken else taken[0])
        order = sorted(self.searched, key=lambda key: (*DECIDING, key).index(key))
        used = [key for key in order if any(key in values for values in variants)]
        return replace(self, keys=shown_keys, searched={key: self.searched[key] for key in used})

    @property
    def name(self) -> str:
        """Such as `dataset=Cora,method=gsfp`, or `main`. A rival's starts with its role."""
        name = ",".join(f"{key}={value}" for key, value in self.keys.items()) or "main"
        return f"{self.role} rival of {name}" if self.role else name

    def values_of(self, key: str) -> list[Any]:
        """All that a core key without a range may be."""
        if key in self.searched:
            return self.searched[key].values
        return [self.fixed.get(key, CORE_KEYS[key].field.default)]

    def config(self, drawn: Mapping[str, Any]) -> Config:
        """With those values for searched keys."""
        # Whether `lam` applies depends on there being a budget, and not on which.
        budget = {key: self.searched[key].values[0] for key in self.searched.keys() & {"nonzeros"}}
        try:
            given = {**self.fixed, **budget, **drawn}
            config = Config.of(given, self.space.sources)
            if config.views and config.method_class.needs_encoder():
                # Such a method acts through the encoder, and would do nothing in other views alone.
                return Config.of(
                    given | {"views": f"{config.views.views}+encoded"}, self.space.sources
                )
            return config
        except ValidationError as error:  # A rule of a user's own Options class.
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise GspTuneError(f"Cell {self.name}: {'; '.join(problems)}.") from error

    def applying(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Those drawn values that the configuration uses."""
        values = self.config(drawn).values
        # Drawn views are used also where `config` adds one to them.
        used = (key for key in drawn if key in values)
        return {key: drawn[key] for key in used if key == "views" or values[key] == drawn[key]}

    @cached_property
    def variants(self) -> list[Config]:
        """A configuration for each way in which keys may come to apply."""
        return list(map(self.config, self._over([key for key in self.searched if key in DECIDING])))

    def uses(self, key: str) -> bool:
        """Whether some trial has the key, at a value that the space gives it."""
        if key not in marked(Mark.IMPOSED):
            given = key in self.fixed or key in self.searched
            return given and any(key in config.values for config in self.variants)
        wanted = self.space.values_of(key)
        drawn = wanted if key in self.searched and key not in DECIDING else []
        configs = [
            c.changed({key: value}) for c in self.variants for value in drawn
        ] or self.variants
        # Without views there is no key `head`, and yet the head is the linear one.
        implied = "linear" if key == "head" else None
        return any(not c.baseline and c.values.get(key, implied) in wanted for c in configs)

    def encoder_variants(self) -> Iterator[Config]:
        """Configurations that between them use every encoder of the cell."""
        keys = [key for key in self.searched if changes_encoder(key) or key in DECIDING]
        return map(self.config, self._over(keys))

    @cached_property
    def is_grid(self) -> bool:
        """Whether its points are tried in order, and not drawn."""
        forms = {dimension.form for dimension in self.searched.values()}
        return forms <= {"grid", AUTO} or self.space.settings.search.sampler == "grid"

    @property
    def finds_lambda(self) -> bool:
        """Whether it has `lam: auto`: on a grid a path for each point, and else a range."""
        return "lam" in self.searched and self.searched["lam"].form == AUTO

    @cached_property
    def points(self) -> list[dict[str, Any]] | None:
        """Every distinct configuration, or None if there are too many to list. A point on a path
        has its step along it as `lam`."""
        sizes = [len(d.finite) if d.finite else math.inf for d in self.searched.values()]
        if not self.is_grid and math.prod(sizes) > MOST_COMBINATIONS:
            return None
        applying = map(self.applying, self._over(list(self.searched)))
        points = list({digest(point): point for point in applying}.values())
        if not self.finds_lambda:
            return points
        paths, others = [p for p in points if "lam" in p], [p for p in points if "lam" not in p]
        trials = self.space.settings.search.trials
        length = math.ceil((trials - len(others)) / len(paths)) if trials else PATH_LENGTH
        steps = combinations({"lam": range(max(1, length)), "the grid": paths})
        return others + [step["the grid"] | {"lam": step["lam"]} for step in steps]

    @cached_property
    def budget(self) -> int:
        """Its number of trials."""
        most = MOST_COMBINATIONS if self.is_grid else DEFAULT_TRIALS
        trials = self.space.settings.search.trials or most
        return trials if self.points is None else min(len(self.points), trials)

    @cached_property
    def default(self) -> Config:
        """Each searched key at its default, or as near to it as the space allows."""
        nearest = {
            key: dimension.nearest(self.space.keys[key].field.default)
            for key, dimension in self.searched.items()
        }
        values = self.config({key: nearest[key] for key in nearest if key in DECIDING}).values
        free = {key: d for key, d in self.searched.items() if key in values and key not in DECIDING}
        return self.config(nearest | {key: d.nearest(values[key]) for key, d in free.items()})

    def _over(self, keys: list[str]) -> Iterator[dict[str, Any]]:
        return combinations(
            {key: self.searched[key].finite or self.searched[key].values for key in keys}
        )


def combinations(listed: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Every way to give each key one of its listed values."""
    if (count := math.prod(map(len, listed.values()))) > MOST_COMBINATIONS:
        raise GspTuneError(
            f"The space has {count:,} combinations of {', '.join(listed)}; the limit is "
            f"{MOST_COMBINATIONS:,}. List fewer values."
        )
    return (dict(zip(listed, values, strict=True)) for values in product(*listed.values()))
