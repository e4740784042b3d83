"""One trial's configuration: the keys that apply to it, and the classes that they name."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from gsp_tune.config.baselines import BASELINES, Baseline
from gsp_tune.config.conditions import Draft, view_names
from gsp_tune.config.keys import ALWAYS, built
from gsp_tune.config.options import SparseOptions
from gsp_tune.config.registry import HEADS, METHODS, OBJECTIVES, VIEWS
from gsp_tune.config.trial_keys import (
    CORE_KEYS,
    PARTS,
    Network,
    Origin,
    Pretraining,
    Trial,
    Views,
    views_in_order,
)
from gsp_tune.config.trial_keys import DatasetSpec as DatasetSpec

# Part of every fingerprint and cache key. Raise it when a release changes what a space computes.
RESULTS_VERSION = 1


class Config(Trial):
    """All that one training run depends on. A key or a part that does not apply is None.

    >>> config = Config.of({"dataset": "Cora", "views": "raw", "layers": 1})
    >>> config.network, config.views.names, "layers" in config.values
    (None, ['raw'], False)
    """

    views: Views | None
    network: Network | None
    origin: Origin
    pretraining: Pretraining | None
    own: dict[str, Any]
    """The keys that its method, views and head declare, and under `pretrain.` its objective."""
    sources: dict[str, str]
    """The text of the users' own classes that it names, by name."""

    @classmethod
    def of(cls, given: Mapping[str, Any], sources: Mapping[str, str] | None = None) -> "Config":
        """Makes one from dotted keys. It drops those that do not apply, and fills in defaults."""
        sources = sources or {}
        if given.get("method") in BASELINES:
            # Its data is prepared as that of any of its candidates is, so it has the first's parts.
            first = cls.of(_candidate_keys(given)[0])
            return first.model_copy(update={"method": given["method"]})

        values = dict(built(Trial, given))
        for part in PARTS.values():
            values |= {part.prefix + name: value for name, value in built(part, given)}
        draft = _with_imposed_values(Draft(values, sources))
        values = {key: draft[key] for key in draft.values if CORE_KEYS[key].when.holds(draft)}

        fields: dict[str, Any] = {name: values.get(name) for name in Trial.model_fields}
        for name, part in PARTS.items():
            of_part = {field: values.get(part.prefix + field) for field in part.model_fields}
            is_present = part is Origin or any(of_part.values())
            fields[name] = part.model_construct(**of_part) if is_present else None
        named = [values.get(key) for key in ("method", "head", "pretrain.objective", "backbone")]
        named += view_names(values.get("views"))
        fields["sources"] = {name: text for name, text in sources.items() if name in named}
        return cls.model_construct(**fields, own=_own_keys(draft, values, given))

    @cached_property
    def values(self) -> dict[str, Any]:
        """The keys that apply and that a user can set, as `of` takes them."""
        values = {name: getattr(self, name) for name in Trial.model_fields}
        for part in filter(None, (getattr(self, name) for name in PARTS)):
            values |= {part.prefix + name: value for name, value in part}
        if self.baseline:
            values = _of_the_data(values) | {"method": self.method}
        return {name: value for name, value in values.items() if value is not None} | self.own

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        """Returns it with other values for some dotted keys. A `lam` replaces `nonzeros`."""
        values = dict(self.values)
        if "lam" in changes:
            values.pop("nonzeros", None)
        return Config.of({**values, **changes}, self.sources)

    @property
    def baseline(self) -> Baseline | None:
        """The baseline that its `method` names, if it names one."""
        return BASELINES.get(self.method)

    def candidates(self, task: str) -> list["Config"]:
        """Returns the configurations that validation picks among: a baseline's, or only itself."""
        if not self.baseline:
            return [self]
        configs = map(Config.of, _candidate_keys(self.values))
        return [c for c in configs if all(task in view.tasks for view in c.view_classes)]

    @property
    def method_class(self) -> Any:
        """A subclass of `Method`."""
        return METHODS.resolve(self.method, self.sources)

    @property
    def head_class(self) -> Any:
        """A subclass of `Head`. None without views, where the method has a head of its own."""
        return HEADS.resolve(self.views.head, self.sources) if self.views else None

    @property
    def view_classes(self) -> list[Any]:
        """Subclasses of `View`, in the order of their names."""
        names = self.views.names if self.views else []
        return [VIEWS.resolve(name, self.sources) for name in names]

    @property
    def has_encoder(self) -> bool:
        """Whether it reads an encoder's output."""
        return bool(self.network or self.origin.checkpoint)

    @property
    def knows(self) -> str | None:
        """What its head goes by in place of labels: `names`, `source` or nothing."""
        return self.head_class.knows if self.views else None

    @property
    def is_supervised(self) -> bool:
        """Whether its encoder is pre-trained on a source's labels."""
        return bool(self.pretraining) and self.origin.objective == "supervised"

    @property
    def reads_edges(self) -> bool:
        """Whether its answers depend on the edges. A baseline's may, whichever it picks."""
        if not self.views or self.baseline or self.views.diffusion or self.features == "degree":
            return True
        return any(view.reads_edges for view in self.view_classes)

    @property
    def reads_direction(self) -> bool:
        """Whether it can tell which way an edge runs."""
        return not self.undirected or any(view.reads_direction for view in self.view_classes)

    @property
    def corpus(self) -> list[DatasetSpec]:
        """The graphs that the encoder is pre-trained on."""
        named = self.origin.dataset or "target"
        listed = named if isinstance(named, list) else [named]
        return [self.dataset if spec == "target" else spec for spec in listed]


def _of_the_data(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys that apply under every method, which choose the data and its splits."""
    return {k: v for k, v in values.items() if k in CORE_KEYS and CORE_KEYS[k].when is ALWAYS}


def _candidate_keys(given: Mapping[str, Any]) -> list[dict[str, Any]]:
    baseline = BASELINES[given["method"]]
    return [{**_of_the_data(given), **baseline.shared, **keys} for keys in baseline.differing]


def _with_imposed_values(draft: Draft) -> Draft:
    """Returns the draft with what its method, or one of its keys, demands of another key."""
    values, method = dict(draft.values), draft.method
    if method.objective is not None and not draft.skips_pretraining:
        values["pretrain.objective"] = method.objective
    if method.readout == "subgraph":
        values["readout"] = "subgraph"
    if not method.takes_views():
        values |= {"head": "linear", "views": None}
    elif draft.head.knows:
        values |= _needed_by_known_head(draft)
    elif values["head"] != "linear":
        values["views"] = values["views"] or "encoded"
    if values["views"] and (values["adapter"] == "learned" or draft.head.knows):
        values["adapter"] = "svd"  # Views are centred once, so their input has to stay put.
    if not Draft(values, draft.sources).has_encoder:
        values |= {"adapter": "svd", "pretrain.objective": "none", "pretrain.checkpoint": None}
    return Draft(values, draft.sources)


def _needed_by_known_head(draft: Draft) -> dict[str, Any]:
    """A head that goes by names or by a source needs the view and the input that it reads."""
    names = view_names(draft["views"])
    if draft.head.knows == "source":
        views = views_in_order("+".join([*names, "encoded"]))
        return {"views": views, "pretrain.objective": "supervised", "pretrain.keeps_input": None}
    if all(view.width or view.needs_encoder for view in draft.views):
        names.append("smoothed")
    scaling = "raw" if draft["features"] in ("degree", "paper") else draft["features"]
    return {"views": views_in_order("+".join(names)), "text": "model", "features": scaling}


def _own_keys(
    draft: Draft, applying: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the values of the keys that the draft's classes declare."""
    own: dict[str, Any] = {}
    for declaring in [draft.head, *draft.views] if draft.views else []:
        own |= dict(built(declaring.Options, given))
    own |= dict(built(draft.method.Options, given))
    if issubclass(draft.method.Options, SparseOptions):  # It has one of these two.
        del own["nonzeros" if own["nonzeros"] is None else "lam"]
    if "pretrain.epochs" in applying:
        options = OBJECTIVES.resolve(applying["pretrain.objective"], draft.sources).Options
        own |= {f"pretrain.{name}": value for name, value in built(options, given, "pretrain.")}
    return own
