"""`gsp-tune retrain`: a sweep again with more labels, in this process and in a new folder."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gsp_tune.config.space import Space, load_stored_space
from gsp_tune.config.spacefile import overridden
from gsp_tune.data.load import where_it_is_now
from gsp_tune.driver import Finished, plan_of, run_plan
from gsp_tune.errors import GspTuneError
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.results import Results
from gsp_tune.search.plan import Plan
from gsp_tune.storage import Bundle
from gsp_tune.workspace import Workspace

# A search that has a portfolio and the best earlier settings to start from needs no more.
TRIALS_AFTER_A_PORTFOLIO = 4
# The new model takes no name or alias unless it is asked to, and the cluster may be gone.
NOT_INHERITED = ("tracking.register_as", "tracking.alias", "resources.gpus")


def retrain(
    earlier: SweepFolder,
    labels: Sequence[str],
    overrides: Mapping[str, Any],
    workspace: Workspace,
    display: Listener,
    out: str | Path | None,
    fresh: bool,
    trust_code: bool,
) -> Finished:
    """Runs the next round. `labels` are files that add to those which the earlier round had."""
    before = Results.read(earlier)
    manifest = before.manifest
    if manifest.sources and not trust_code:
        raise GspTuneError(
            f"This sweep carries Python code ({', '.join(manifest.sources)}), which training would "
            "run. If you trust it, pass trust_code=True, or --trust-code."
        )
    display.stage("Loading data")
    plan = plan_of(_next_space(before, labels, overrides, workspace), workspace)
    if _tests_on_earlier_labels(plan, before):
        display.note("Some earlier labels are now sealed for the test, so the search starts anew.")
        space = _next_space(before, labels, {**overrides, "search.start_from": None}, workspace)
        plan = Plan.of(space, plan.inputs)
    # The workspace's cache of encoders may be gone, or this may be another workspace.
    for config in plan.encoders():
        key = plan.inputs.encoder_key(config)
        if kept := Bundle.cached(earlier.file("encoders", key), "encoder"):
            plan.inputs.encoders[key] = plan.inputs.transfer.completed(config, kept)
    if not overrides and plan.identity == manifest.identity:
        raise GspTuneError(
            f"There is no new label: the data is as it was for {earlier.path.name}. Fill in the "
            "column 'label' of a file from `gsp-tune suggest`, save it, and name it here."
        )
    rounds = before.rounds
    stem = re.sub(r"-round\d+(-\d+)?$", "", earlier.path.name)
    out = out or earlier.path.with_name(f"{stem}-round{len(manifest.rounds) + 2}")
    return run_plan(plan, display, out, address=None, fresh=fresh, in_process=True, rounds=rounds)


def _tests_on_earlier_labels(plan: Plan, before: Results) -> bool:
    """Whether test labels helped to choose the earlier settings, as when labels first reach 500."""
    seen = {
        name
        for cell in before.cells
        for name in before.folder.labelled_ids(cell.entry.splits) or ()
    }
    for cell in plan.cells:
        ids = plan.inputs.labelled(cell.default).item_ids
        if any(ids[item] in seen for item in plan.inputs.splits(cell.default).test):
            return True
    return False


def _next_space(
    before: Results, labels: Sequence[str], overrides: Mapping[str, Any], workspace: Workspace
) -> Space:
    if (stored := before.manifest.space) is None:
        raise GspTuneError(
            f"An earlier release ran {before.folder.path}, and did not record its space. Run that "
            "sweep again with its --out, which repeats no trial, and then retrain."
        )
    keys = {key: value for key, value in stored.keys.items() if key not in NOT_INHERITED}
    keys["dataset"] = where_it_is_now(keys["dataset"], workspace)
    if keys.get("search.portfolio") and "search.trials" in keys:
        keys["search.trials"] = min(keys["search.trials"], TRIALS_AFTER_A_PORTFOLIO)
    changes = {"search.start_from": str(before.folder.path), **overrides}
    if labels:
        dataset = overridden(keys, changes)["dataset"]
        listed = dataset.get("labels", []) if isinstance(dataset, dict) else []
        files = [*([listed] if isinstance(listed, str) else listed), *labels]
        changes["dataset.labels"] = list(dict.fromkeys(str(Path(file).resolve()) for file in files))
    return load_stored_space(keys, stored.overridden, changes, before.folder.path)
