"""`gsp-tune select`: choose again on a sweep's validation figures, then test the choice."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import ValidationError

from gsp_tune.cluster.connection import connect
from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.tasks import Task
from gsp_tune.driver import Finished, rebuild
from gsp_tune.errors import GspTuneError
from gsp_tune.record.documents import Choice, Rule
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.trials import name_winner
from gsp_tune.report.path import LambdaPath
from gsp_tune.report.results import CellResult, Results
from gsp_tune.search.decision import Decision
from gsp_tune.search.finals import Finals
from gsp_tune.search.new_winner import Reselection
from gsp_tune.search.outdated import faults_of
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs
from gsp_tune.training.sizing import most_job_bytes
from gsp_tune.workspace import Workspace


def reselect(
    folder: SweepFolder,
    workspace: Workspace,
    display: Listener,
    rule: str | None,
    min_sparsity: float,
    cell: str | None,
    address: str | None,
    on_choice: Callable[[str, LambdaPath], None] = lambda cell, path: None,
) -> Finished:
    """Chooses again in every cell, or in one, and tests the new winners.

    `on_choice` is told of each choice before any test figure is computed.
    """
    with folder.locked():
        results = Results.read(folder)
        manifest, wanted = results.manifest, _rule(rule or results.manifest.rule, min_sparsity)
        chosen = {
            cell_result: Reselection.of(manifest, cell_result.trials, cell_result.choice, wanted)
            for cell_result in _cells(results, cell, wanted, display)
        }
        display.stage("Loading data")
        shots = (entry.fixed["shots"] for entry in manifest.cells)
        most_shots = max((n for n in shots if isinstance(n, int)), default=None)
        inputs = Inputs(workspace, most_shots, partial(locate, workspace=workspace), manifest.by_id)
        if faults := faults_of(
            manifest, (trial for cell_result in chosen for trial in cell_result.trials)
        ):
            display.note(
                f"An earlier release ran these trials, in which {'; '.join(faults)}. The new "
                "winner is trained by today's code, and may validate otherwise than its trial did."
            )
        for reselection in chosen.values():
            reselection.load(folder, manifest, inputs)
        for cell_result, reselection in chosen.items():
            on_choice(
                cell_result.name,
                LambdaPath(
                    cell_result.complete, cell_result.entry.searched, reselection.trial.number
                ),
            )

        selection, failures = folder.selection(), []
        kept = None if wanted == _rule(manifest.rule, 0) else wanted

        def ended(name: str, choice: Choice) -> None:
            if error := choice.errors.get("winner"):
                failures.append(f"The new winner of {name} failed, so the old one stays: {error}")
            elif selection.choose(name, choice.with_ensemble_of(selection.cells[name]), kept):
                selection.write(folder.selection_path)
                name_winner(folder.journal(), name, choice.trial)

        due: list[Callable[[Jobs], Task]] = []
        for cell_result, reselection in chosen.items():
            finals = Finals(folder, inputs, reselection.space)
            decision = Decision(
                cell_result.name,
                reselection.config,
                wanted,
                reselection.trial.number,
                cell_result.trials,
                reselection.rivals,
            )
            due += finals.conclude(decision, cell_result.choice, partial(ended, cell_result.name))
        if due:
            display.stage("Testing the winner and its controls")
            settings = reselection.space.settings
            needs = settings.resources, most_job_bytes(inputs, [c.config for c in chosen.values()])
            with connect(address, *needs, display.note) as cluster:
                tasks = (task(Jobs(inputs, cluster, settings.search)) for task in due)
                cluster.run(lambda: next(tasks, None))
    finished = rebuild(folder, workspace, display, cell)
    if failures:
        raise GspTuneError("\n".join(failures))
    return finished


def _rule(select: Any, min_sparsity: float) -> Rule:
    try:
        return Rule(select=select, min_sparsity=min_sparsity)
    except ValidationError:
        raise GspTuneError(
            f"The rule is best, one-se or likeliest, and the least sparsity a share from 0 to 1. "
            f"Got {select} and {min_sparsity}."
        ) from None


def _cells(results: Results, name: str | None, rule: Rule, display: Listener) -> list[CellResult]:
    """Returns the cells in which a choice can be made again."""
    selectable, reasons = [], []
    for cell in [results.cell(name)] if name else results.cells:
        if cell.winner is None:
            reasons.append(f"{cell.name} has no winner: {cell.failure}")
        elif cell.choice.trial is None:
            reasons.append(f"{cell.name} had no label to validate on.")
        elif rule.min_sparsity and not cell.path.points:
            reasons.append(f"{cell.name} has no trial with a lam or nonzeros.")
        else:
            selectable.append(cell)
    if not selectable:
        raise GspTuneError("\n  ".join(["There is nothing to select from:", *reasons[:5]]))
    for reason in reasons:
        display.note(f"Left as it is: {reason}")
    return selectable
