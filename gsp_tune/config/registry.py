"""Methods, views, heads, objectives and backbones by name, and users' own as `file.py:Class`."""

import hashlib
import linecache
import re
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from gsp_tune.config.baselines import BASELINES
from gsp_tune.errors import GspTuneError, one_line, suggestion
from gsp_tune.pyg import make_pyg_importable


@dataclass(frozen=True)
class Registry:
    """The classes of one kind, each as `module:Class`, and the `base` that they extend."""

    kind: str
    base: str
    bundled: Mapping[str, str]
    own_keys: Mapping[str, str] = field(default_factory=dict)
    """For each key that a bundled class declares in its own file, the name of such a class.
    Importing the classes takes PyTorch, and a mistyped key should not have to wait for that."""
    prefix: str = ""
    """What a space puts before the keys of its classes."""
    takes_installed: bool = False
    """Whether `module:Class` is simply imported, since no worker needs the class's text."""

    def resolve(self, name: str, sources: Mapping[str, str]) -> Any:
        """Returns the class called `name`. `sources` has the text of users' files, by name."""
        if name in self.bundled:
            return _imported(self.bundled[name])
        if not is_plugin(name):
            raise GspTuneError(f"Unknown {self.kind} '{name}'. {suggestion(name, self.bundled)}")
        where, class_name = name.rsplit(":", 1)
        module = _executed(where, sources[name]) if name in sources else _installed(where)
        base = _imported(self.base)
        named = getattr(module, class_name, None)
        if not (isinstance(named, type) and issubclass(named, base)):
            public = re.sub(r"^(gsp_tune).*:|:", r"\1.", self.base)
            raise GspTuneError(f"{where} has no class {class_name} that extends {public}.")
        return named

    def classes(self) -> dict[str, Any]:
        """Returns the bundled classes by name."""
        return {name: _imported(path) for name, path in self.bundled.items()}


METHODS = Registry(
    "method",
    "gsp_tune.methods.base:Method",
    {
        "gsfp": "gsp_tune.methods.gsfp:GSFP",
        "gsmfp": "gsp_tune.methods.gsmfp:GSmFP",
        "gpf": "gsp_tune.methods.gsfp:GPF",
        "gpf-plus": "gsp_tune.methods.gsmfp:GPFPlus",
        "no-prompt": "gsp_tune.methods.unprompted:NoPrompt",
        "finetune": "gsp_tune.methods.unprompted:Finetune",
        "supervised": "gsp_tune.methods.unprompted:Supervised",
        "all-in-one": "gsp_tune.methods.all_in_one:AllInOne",
        "graphprompt": "gsp_tune.methods.graphprompt:GraphPrompt",
        "gppt": "gsp_tune.methods.gppt:GPPT",
        "edgeprompt": "gsp_tune.methods.edgeprompt:EdgePrompt",
        "edgeprompt-plus": "gsp_tune.methods.edgeprompt:EdgePromptPlus",
        "spiking-gpf": "gsp_tune.methods.spiking_gpf:SpikingGPF",
        "uniprompt": "gsp_tune.methods.uniprompt:UniPrompt",
        "dagprompt": "gsp_tune.methods.dagprompt:DAGPrompT",
        "graphtop": "gsp_tune.methods.graphtop:GraphTOP",
        "pronog": "gsp_tune.methods.pronog:ProNoG",
        # A baseline is a list of configurations, all of which have this method.
        **dict.fromkeys(BASELINES, "gsp_tune.methods.unprompted:NoPrompt"),
    },
    own_keys={
        "tokens": "all-in-one",
        "anchors": "edgeprompt-plus",
        "atoms": "spiking-gpf",
        "spike_steps": "spiking-gpf",
        "atom_threshold": "spiking-gpf",
        "prompt_threshold": "spiking-gpf",
        "nearest": "uniprompt",
        "retention": "uniprompt",
        "rank": "dagprompt",
        "alpha": "dagprompt",
        "reach": "graphtop",
    },
)
# A trial joins its views in this order, and stored models depend on it. Add new ones at the end.
VIEWS = Registry(
    "view",
    "gsp_tune.views.base:View",
    {
        "raw": "gsp_tune.views.features:Raw",
        "smoothed": "gsp_tune.views.features:Smoothed",
        "similar": "gsp_tune.views.similar:Similar",
        "neighbours": "gsp_tune.views.features:Neighbours",
        "encoded": "gsp_tune.views.features:Encoded",
        "structure": "gsp_tune.views.counted:Structure",
        "direction": "gsp_tune.views.counted:Direction",
        "size": "gsp_tune.views.counted:Size",
        "propagated": "gsp_tune.views.features:Propagated",
        "incoming": "gsp_tune.views.features:Incoming",
        "outgoing": "gsp_tune.views.features:Outgoing",
    },
)
HEADS = Registry(
    "head",
    "gsp_tune.heads.base:Head",
    {
        "linear": "gsp_tune.heads.linear:Linear",
        "prototypes": "gsp_tune.heads.prototypes:Prototypes",
        "logistic": "gsp_tune.heads.logistic:Logistic",
        "kernel": "gsp_tune.heads.logistic:KernelLogistic",
        "column-logistic": "gsp_tune.heads.logistic:ColumnLogistic",
        "forest": "gsp_tune.heads.forest:Forest",
        "names": "gsp_tune.heads.known:Names",
        "names-prototypes": "gsp_tune.heads.known:NamesPrototypes",
        "source": "gsp_tune.heads.known:Source",
        "source-prototypes": "gsp_tune.heads.known:SourcePrototypes",
    },
)
OBJECTIVES = Registry(
    "objective",
    "gsp_tune.pretrain.base:Objective",
    {
        "graphmae": "gsp_tune.pretrain.graphmae:GraphMAE",
        "edgepred": "gsp_tune.pretrain.edgepred:EdgePred",
        "graphcl": "gsp_tune.pretrain.graphcl:GraphCL",
        "graphprompt": "gsp_tune.pretrain.graphprompt:GraphPrompt",
        "dgi": "gsp_tune.pretrain.dgi:DGI",
        "simgrace": "gsp_tune.pretrain.simgrace:SimGRACE",
        "supervised": "gsp_tune.pretrain.supervised:Supervised",
        "none": "gsp_tune.pretrain.base:Untrained",
    },
    own_keys={"pretrain.mask_rate": "graphmae", "pretrain.gamma": "graphmae"},
    prefix="pretrain.",
)
BACKBONES = Registry(
    "backbone",
    "torch.nn:Module",
    {
        "gcn": "gsp_tune.models.layers:GCN",
        "gat": "gsp_tune.models.layers:GAT",
        "sage": "gsp_tune.models.layers:SAGE",
        "gin": "gsp_tune.models.layers:GIN",
        "transformer": "gsp_tune.models.layers:Transformer",
    },
)
SAMPLERS = Registry(
    "sampler",
    "optuna.samplers:BaseSampler",
    {
        **dict.fromkeys(["tpe", "stepwise"], "optuna.samplers:TPESampler"),
        **dict.fromkeys(["random", "grid"], "optuna.samplers:RandomSampler"),  # A grid never asks.
        "qmc": "optuna.samplers:QMCSampler",
        "gp": "optuna.samplers:GPSampler",
        "nsga2": "optuna.samplers:NSGAIISampler",
    },
    takes_installed=True,
)
PRUNERS = Registry(
    "pruner",
    "optuna.pruners:BasePruner",
    {
        "none": "optuna.pruners:NopPruner",
        **dict.fromkeys(["halving", "asha"], "optuna.pruners:SuccessiveHalvingPruner"),
        "hyperband": "optuna.pruners:HyperbandPruner",
        "median": "optuna.pruners:MedianPruner",
    },
    takes_installed=True,
)


def is_plugin(name: str) -> bool:
    """Whether it names a user's own class."""
    return ":" in name


def own_source(name: str) -> tuple[str, str]:
    """Returns what a user's class is called wherever its file is, and that file's text."""
    where, class_name = name.rsplit(":", 1)
    return f"{Path(where).name}:{class_name}", read_source(name)


def read_source(name: str) -> str:
    """Reads the text behind `file.py:Class` or `package.module:Class`."""
    where = name.rsplit(":", 1)[0]
    try:
        if where.endswith(".py"):
            return decode_source(Path(where).read_bytes())
        spec = find_spec(where)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"no module named '{where}'")
        return decode_source(Path(spec.origin).read_bytes())
    except (OSError, ImportError, SyntaxError, ValueError) as error:
        raise GspTuneError(
            f"Cannot read {name}: {error}. Write it as file.py:Class or package.module:Class."
        ) from error


def explain(error: BaseException) -> str:
    """Describes the error, after the line of the user's own file that it came from, if any."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if where := frame.f_globals.get("__plugin__"):
            line = linecache.getline(where, number).strip()
            return f"{where}, line {number} ({line}): {one_line(error)}"
    return str(error) if isinstance(error, GspTuneError) else one_line(error)


def _installed(module: str) -> ModuleType:
    try:
        return import_module(module)
    except (ImportError, ValueError, TypeError) as error:
        raise GspTuneError(
            f"Cannot import {module} ({error}). Write file.py:Class or package.module:Class."
        ) from error


@cache
def _imported(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(module), name)


@cache
def _executed(where: str, source: str) -> ModuleType:
    # Run from the text, not the path: a worker has no such file, and the driver's may be edited.
    module = ModuleType(f"gsp_tune_plugin_{hashlib.sha256(source.encode()).hexdigest()[:12]}")
    module.__dict__["__plugin__"] = where
    sys.modules[module.__name__] = module
    linecache.cache[where] = (len(source), None, source.splitlines(keepends=True), where)
    try:
        if "torch_geometric" in source:
            make_pyg_importable()
        exec(compile(source, where, "exec"), module.__dict__)
    except SyntaxError as error:
        raise GspTuneError(f"{where}, line {error.lineno}: SyntaxError: {error.msg}") from error
    except Exception as error:
        raise GspTuneError(explain(error)) from error
    return module
