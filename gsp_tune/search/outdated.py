"""Trials that an earlier release trained wrongly, and that new ones must not be mixed with."""

from collections.abc import Iterable, Mapping
from typing import Any

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.registry import METHODS, is_plugin
from gsp_tune.record.documents import Manifest
from gsp_tune.record.trials import TrialRecord


def faults_of(manifest: Manifest, trials: Iterable[TrialRecord]) -> list[str]:
    """Names each known fault of an earlier release that affects the sweep, once."""
    if manifest.by_id:  # Every fault here was mended before sweeps went by id.
        return []
    configurations = [trial.values for trial in trials] + [cell.fixed for cell in manifest.cells]
    faults = (_fault_of(values, manifest) for values in configurations)
    return list(dict.fromkeys(filter(None, faults)))


def _fault_of(values: Mapping[str, Any], manifest: Manifest) -> str:
    """Returns the fault that affects one configuration, or an empty string."""
    method, views = values["method"], values.get("views", "encoded").split("+")
    if values.get("head") == "kernel":
        return "the kernel head kept rows of the data in its models"
    if "similar" in views and not benchmark_named(values["dataset"]):
        return "the view similar took a signal from the order of the data's rows"
    # A cell that searches its method lists them all, and its trials speak for it.
    is_one_method = method in METHODS.bundled or method in manifest.sources
    lacks_encoder = is_one_method and "encoded" not in views
    if lacks_encoder and METHODS.resolve(method, manifest.sources).needs_encoder():
        return f"{method} did nothing in views without an encoder"
    if manifest.versions.get("gsp-tune") == "0.1.0":
        if method == "all-in-one" and values.get("epochs", 11) <= 10:
            return "all-in-one never trained its tokens in ten epochs or fewer"
        if is_plugin(method):
            return "frozen parameters and buffers of a user's own method were trained wrongly"
    return ""
