"""What a worker does when its card fails. The card and Ray are stand-ins here."""

from unittest.mock import Mock

import pytest
import torch

from gsp_tune.cluster import worker
from gsp_tune.cluster.messages import Job, Result
from gsp_tune.cluster.shift import run_job
from gsp_tune.config.settings import Resources
from gsp_tune.record.outcome import Outcome


class EndedError(BaseException):
    pass


@pytest.fixture
def card(monkeypatch):
    """`failure` is what its next kernel says, and `reports` what the driver has been sent."""
    card = Mock(failure="", reports=[])
    monkeypatch.setattr(worker, "card_failure", lambda: card.failure)
    monkeypatch.setattr(worker.RAY_WORKER, "send", card.reports.append)
    ray = Mock(get_gpu_ids=lambda: [0], get_runtime_context=lambda: Mock(get_node_id=lambda: "n"))
    monkeypatch.setattr(worker, "ray", ray)
    monkeypatch.setattr(worker, "os", Mock(**{"_exit.side_effect": EndedError}))
    monkeypatch.setattr(worker, "card_fault", lambda: "")
    monkeypatch.setattr("gsp_tune.cluster.shift.PAUSES_FOR_MEMORY", (0, 0))
    return card


def run(size, work):
    job = Job("trial", dict.fromkeys(range(size)), {}, 60, Resources(), "accuracy", {}, False)
    run_job(job, worker.RAY_WORKER, work, lambda job, host: size)


def fine(shift):
    return [Result(Outcome([member])) for member in shift.members]


def test_a_pack_that_runs_out_of_memory_is_halved_until_it_fits(card):
    def work(shift):
        if len(shift.members) > 2 or 6 in shift.members:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return fine(shift)

    run(7, work)
    ended = [report.results for report in card.reports if report.results]
    assert [list(results) for results in ended] == [[0], [1, 2], [3, 4], [5], [6]]
    outcomes = [result.outcome for results in ended for result in results.values()]
    assert [own.val for own in outcomes] == [[0], [1], [2], [3], [4], [5], []]
    assert "out of memory" in outcomes[6].error and outcomes[0].device == "cuda"


@pytest.mark.parametrize(("n_refusals", "device"), [(2, "cuda"), (9, "cpu")])
def test_a_trial_waits_for_a_neighbours_memory_and_then_takes_the_cpu(
    card, n_refusals, device, monkeypatch
):
    refusals = iter(range(n_refusals))
    monkeypatch.setattr(worker, "card_failure", Mock(side_effect=torch.OutOfMemoryError))

    def work(shift):
        if shift.device.type == "cuda" and next(refusals, None) is not None:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return fine(shift)

    run(1, work)
    outcome = card.reports[-1].results[0].outcome
    assert (outcome.val, outcome.device) == ([0], device)
    assert ("ran on the CPU" in outcome.warning) == (device == "cpu")


def test_a_fatal_error_ends_the_worker_before_another_trial_starts(card):
    def work(shift):
        card.failure = "an illegal memory access was encountered"
        raise RuntimeError(card.failure)

    run(1, work)
    assert "illegal memory access" in card.reports[-1].results[0].outcome.error
    card.reports.clear()
    with pytest.raises(EndedError):
        run(1, fine)
    assert not card.reports
