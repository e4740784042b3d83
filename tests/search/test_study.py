"""Sampling, pruning and selection, on real Optuna storage and without training."""

import math
from dataclasses import replace
from pathlib import Path
from typing import get_args

import optuna
import pytest
from optuna.samplers import TPESampler

from gsp_tune.config.settings import Ablation
from gsp_tune.errors import GspTuneError
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.journal import Journal
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.selection import select
from gsp_tune.record.trials import TrialRecord
from gsp_tune.search.controls import controls_of
from gsp_tune.search.study import CellStudy
from tests.helpers import config_of, optuna_storage
from tests.search.test_plan import plan

LAM = {"loguniform": [1e-5, 1e-1]}
JOURNAL = Path("optuna.log")


def study(notes=None, **keys):
    """Without a list for `notes`, any note fails the test."""
    note = pytest.fail if notes is None else notes.append
    return CellStudy(plan(dataset="Cora", **keys).cells[0], Journal(JOURNAL), note)


def users_study():
    return optuna.load_study(study_name="main", storage=optuna_storage("."))


def ask(made, size=1):
    return made.ask(lambda config: size)


def tell(made, outcomes):
    made.tell([made.record(number, "complete", own, "") for number, own in outcomes.items()])


def spend(made, score=lambda values: 0.5, size=1, sparsity=lambda values: None):
    while made.unstarted and (pack := ask(made, size)):
        tell(made, {n: Outcome([score(c.values)], sparsity(c.values)) for n, c in pack.items()})
    return [record.values for record in made.records]


def test_keys_are_drawn_only_where_they_apply():
    spend(
        study(
            method={"choice": ["gsfp", "gsmfp", "gpf"]},
            lam=LAM,
            k={"int": [2, 9]},
            search={"trials": 20},
        )
    )
    trials = users_study().trials
    drawn = {
        (trial.params["method"], *sorted(trial.params.keys() - {"method"})) for trial in trials
    }
    assert drawn == {("gpf",), ("gsfp", "lam"), ("gsmfp", "k", "lam")}
    assert sum(trial.params == {"method": "gpf"} for trial in trials) == 1


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
@pytest.mark.parametrize(("budget", "expected"), [(50, 16), (15, 15)])
def test_a_finite_space_is_never_repeated_and_ends_when_exhausted(sampler, budget, expected):
    tried = spend(
        study(
            lam={"choice": [0, 1]},
            epochs={"int": [1, 8]},
            search={"trials": budget, "sampler": sampler},
        )
    )
    assert len(tried) == len({(values["lam"], values["epochs"]) for values in tried}) == expected


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_a_raised_budget_keeps_the_first_trials_and_repeats_none(sampler):
    first = spend(study(lam=LAM, search={"trials": 20, "sampler": sampler}))
    both = spend(study(lam=LAM, search={"trials": 40, "sampler": sampler}))
    assert both[:20] == first
    assert len({values["lam"] for values in both}) == 40


def test_stepwise_changes_one_choice_at_a_time_and_resumes_there():
    keys = {"lam": LAM, "hidden": {"choice": [8, 256, 16]}, "method": {"choice": ["gsmfp", "gpf"]}}
    spend(study(**keys, search={"trials": 2, "sampler": "stepwise"}))
    tried = spend(study(**keys, search={"trials": 12, "sampler": "stepwise"}))
    found = [(values["method"], values["hidden"]) for values in tried]
    assert found[:4] == [("gsmfp", 256), ("gpf", 256), ("gsmfp", 8), ("gsmfp", 16)]
    assert len(tried) == 12


def test_tpe_closes_in_on_the_best_lambda():
    def distance(values):
        return abs(math.log10(values["lam"]) + 3)

    tried = spend(study(lam=LAM, search={"trials": 40}), lambda values: -distance(values))
    assert sum(map(distance, tried[-20:])) / 20 < 0.7  # Random draws average 1.


def test_a_trial_left_running_is_run_again_under_its_number():
    keys = {"lam": LAM, "search": {"trials": 3}}
    lost = ask(study(**keys))[0]
    resumed = study(**keys)
    assert spend(resumed)[0] == lost.values
    assert [record.number for record in resumed.records] == [0, 1, 2]


@pytest.mark.parametrize("pruner", ["halving", "median"])
def test_a_pruner_remembers_its_rungs_across_a_resume(pruner):
    keys = {"lam": LAM, "search": {"pruner": pruner}}
    first = study(**keys)
    for _ in range(6):
        (trial,) = ask(first)
        assert not first.should_prune(trial, 1, 0.9)
        tell(first, {trial: Outcome([0.9])})
    resumed = study(**keys)
    assert resumed.should_prune(*ask(resumed), 1, 0.1)


def records(*rows):
    return [
        TrialRecord("main", i, state, {}, "", Outcome(val, sparsity), 0, 0)
        for i, (state, val, sparsity) in enumerate(rows)
    ]


def test_the_best_wins_and_a_tie_goes_to_the_sparser():
    trials = records(
        ("complete", [0.1, 0.2], 0),
        ("complete", [0.3, 0], 0.5),
        ("complete", [0.1, 0.1], 1),
        ("pruned", [1, 1], 1),
        ("failed", [], None),
    )
    assert select(trials, "best").number == 1
    assert select(trials[3:], "best") is None


def test_one_se_takes_the_sparsest_that_is_not_consistently_worse():
    trials = records(
        ("complete", [0.5, 0.6, 0.7], 0),
        ("complete", [0.6, 0.5, 0.64], 0.6),
        ("complete", [0.49, 0.59, 0.69], 0.9),
    )
    assert (select(trials, "best").number, select(trials, "one-se").number) == (0, 1)


def test_likeliest_takes_the_least_log_loss_within_two_items_of_the_best():
    def among(held_out):
        scored = records(*(("complete", [score], 0) for score in (0.9, 0.8, 0.7)))
        outcomes = (replace(t.outcome, log_loss=t.outcome.score, held_out=held_out) for t in scored)
        return [replace(t, outcome=own) for t, own in zip(scored, outcomes, strict=True)]

    assert [select(among(n), "likeliest").number for n in (10, 19, 21)] == [2, 1, 0]
    with pytest.raises(GspTuneError, match="has not recorded"):
        select(records(("complete", [0.5], 0)), "likeliest")


@pytest.mark.parametrize(
    ("method", "roles"),
    [
        ("gsmfp", ["dense", "no-prompt", "random-encoder", "propagate"]),
        ("gppt", ["no-prompt", "random-encoder", "propagate"]),
        ("supervised", ["propagate"]),
        ("propagate", []),
    ],
)
def test_only_the_controls_that_apply_are_run(method, roles):
    controls = controls_of(
        config_of(method=method), ["dense", "no-prompt", "random-encoder", "propagate"]
    )
    assert list(controls) == roles
    assert "random-encoder" not in controls or not controls["random-encoder"].pretraining


def test_an_ablation_switches_off_one_part_that_the_winner_has():
    winner = config_of(head="prototypes", views="smoothed+encoded", whitening=-1, features="tfidf")
    controls = controls_of(winner, get_args(Ablation))
    changed = {
        role: {k: v for k, v in control.values.items() if winner.values[k] != v}
        for role, control in controls.items()
    }
    assert changed == {
        "no-weighting": {"features": "raw"},
        "linear-head": {"head": "linear"},
        "no-refinement": {"refinements": 0},
        "no-whitening": {"whitening": 0},
        "one-layer": {"layers": 1},
        "no-smoothed-view": {"views": "encoded"},
        "no-encoded-view": {"views": "smoothed", "pretrain.objective": "none"},
    }
    assert (
        controls_of(config_of(views="size"), ["no-size-view"])["no-size-view"].views.views == "raw"
    )
    assert not controls_of(config_of(views="raw"), get_args(Ablation))


def test_a_grid_fills_packs_with_points_that_differ_only_in_numbers():
    made = study(lam={"grid": [0, 1, 2]}, lr={"grid": [0.1, 0.2]}, epochs={"grid": [5, 6]})
    packs = [[c.values for c in ask(made, 4).values()] for _ in range(5)]
    assert [[own["epochs"] for own in pack] for pack in packs] == [
        [5] * 4,
        [6] * 4,
        [5] * 2,
        [6] * 2,
        [],
    ]
    assert len({str(own) for pack in packs for own in pack}) == 12


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_a_sampled_pack_shares_all_but_its_numbers_and_keeps_to_the_budget(sampler):
    keys = {"method": {"choice": ["gsfp", "gsmfp"]}, "k": {"int": [2, 9]}, "lam": LAM}
    tried = spend(study(**keys, search={"trials": 30, "sampler": sampler}), size=4)
    assert len({own["lam"] for own in tried}) == 30
    shapes = [(own["method"], own.get("k")) for own in tried]
    assert all(len(set(shapes[n : n + 4])) == 1 for n in range(0, 30, 4)) and len(set(shapes)) > 2


def test_packs_close_in_too_from_a_bounded_history_that_keeps_the_best(monkeypatch):
    def distance(values):
        return abs(math.log10(values["lam"]) + 3)

    seen, sample = [], TPESampler.sample_relative

    def watching(self, optuna_study, *others):
        seen.append({trial.number for trial in optuna_study.get_trials(deepcopy=False)})
        return sample(self, optuna_study, *others)

    monkeypatch.setattr(TPESampler, "sample_relative", watching)
    made = study(lam=LAM, search={"trials": 400})
    tried = spend(made, lambda values: -distance(values), size=20)
    assert sum(map(distance, tried[40:100])) / 60 < 0.6  # Random draws average 1.
    best_early = min(range(100), key=lambda number: distance(tried[number]))
    assert max(map(len, seen)) == 25 + 175 + 20 and best_early in seen[-1]
    assert len(users_study().trials) == 400


def test_an_interrupted_pack_is_run_again_with_its_numbers_and_lambdas():
    keys = {"lam": "auto", "lr": {"loguniform": [1e-3, 1e-2]}, "search": {"trials": 9}}
    first = study(**keys)
    lost = ask(first, 3)
    tell(first, {n: Outcome([0.5], 1.0) for n in ask(first, 3)})
    resumed = study(**keys)
    assert ask(resumed, 5) == lost and list(ask(resumed, 5)) == [6, 7, 8]


def test_optuna_reads_each_trial_as_it_ran():
    keys = {"lam": LAM, "k": {"int": [2, 9]}, "method": "gsmfp"}
    made = study(**keys, search={"pruner": "halving"})
    for state in ("complete", "pruned", "failed"):
        (number,) = ask(made)
        made.should_prune(number, 1, 0.25)
        made.tell([made.record(number, state, Outcome([] if state == "failed" else [0.5]), "")])
    ask(made)
    trials = users_study().trials
    assert [(trial.state.name, trial.value, trial.intermediate_values) for trial in trials] == [
        ("COMPLETE", 0.5, {1: 0.25}),
        ("PRUNED", 0.25, {1: 0.25}),
        ("FAIL", None, {1: 0.25}),
        ("RUNNING", None, {}),
    ]
    for trial, record in zip(trials[:3], made.records, strict=True):
        assert trial.params == {key: record.values[key] for key in ("lam", "k")}
    made.requeue_open()
    assert users_study().trials[3].state.name == "WAITING"


@pytest.mark.parametrize(
    "keys",
    [
        {"lam": "auto", "lr": {"grid": [0.1, 0.2]}, "search": {"trials": 4}},
        {"lam": "auto", "lr": {"loguniform": [0.01, 0.1]}, "search": {"trials": 4}},
    ],
    ids=["grid", "sampled"],
)
def test_a_journal_that_was_cut_anywhere_resumes_to_its_budget(keys):
    spend(study(**keys), size=2)
    whole = JOURNAL.read_bytes()
    line_ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for cut in (*line_ends, *(end - 9 for end in line_ends)):
        JOURNAL.write_bytes(whole[:cut])
        resumed = study(**keys)
        tried = spend(resumed, size=2)
        assert len({(values["lam"], values["lr"]) for values in tried}) == 4
        stored = users_study().trials
        assert [trial.state.name for trial in stored] == ["COMPLETE"] * 4
        for trial, record in zip(stored, resumed.records, strict=True):
            assert trial.params["lr"] == record.values["lr"]
            assert trial.user_attrs["lam"] == record.values["lam"]


QUEUED_IN = {"method": {"choice": ["gsmfp", "gsfp"]}, "k": {"int": [2, 9]}, "lam": LAM}


@pytest.mark.parametrize("sampler", ["tpe", "stepwise", "random"])
def test_a_trial_queued_during_the_search_runs_next_with_its_values(sampler):
    made = study(**QUEUED_IN, search={"trials": 6, "sampler": sampler})
    running = ask(made, 2)
    users_study().enqueue_trial({"method": "gsmfp", "k": 7, "lam": 0.0123})
    users_study().enqueue_trial({"k": 3})
    tell(made, dict.fromkeys(running, Outcome([0.5])))
    tried = spend(made, size=2)
    assert [tried[2][key] for key in QUEUED_IN] == ["gsmfp", 7, 0.0123]
    assert (tried[3]["method"], tried[3]["k"], len(tried)) == ("gsmfp", 3, 6)
    stored = [trial.params["lam"] for trial in users_study().trials]
    assert stored == [values["lam"] for values in tried]


def test_a_trial_queued_after_the_budget_is_spent_still_runs():
    spend(study(lam=LAM, search={"trials": 2}))
    users_study().enqueue_trial({"lam": 0.0123})
    tried = spend(study(lam=LAM, search={"trials": 2}))
    assert [values["lam"] for values in tried[2:]] == [0.0123]


def test_a_queued_point_of_a_grid_runs_first_and_only_once():
    made = study(lam={"grid": [0, 1, 2]})
    users_study().enqueue_trial({"lam": 2})
    assert [values["lam"] for values in spend(made)] == [2, 0, 1]


@pytest.mark.parametrize(
    ("keys", "params", "reason"),
    [
        (QUEUED_IN, {"lam": 5}, "lam is 5, and the space allows only numbers from 1e-05 to 0.1."),
        (QUEUED_IN, {"lam": "0.01"}, "lam is '0.01', and the space allows only numbers"),
        (QUEUED_IN, {"k": 2.5}, "only whole numbers from 2 to 9."),
        (QUEUED_IN, {"method": "gpf"}, "allows only 'gsmfp', 'gsfp'."),
        (QUEUED_IN, {"lr": 0.1}, "lr is not one of the study's parameters (method, "),
        (QUEUED_IN, {"method": "gsfp", "k": 3}, "k would not apply to it."),
        ({"lam": {"grid": [0, 1, 2]}}, {"lam": 0}, "its values have been tried already."),
        ({"lam": "auto"}, {"lam": 0.1}, "lam is not one of the study's parameters (lam_position)."),
        ({"lam": "auto"}, {"lam_position": 9}, "depends on trials that have not ended."),
    ],
)
def test_a_queued_trial_that_cannot_run_is_refused_and_costs_no_budget(keys, params, reason):
    spend(study(**keys, search={"trials": 1}))
    users_study().enqueue_trial(params)
    notes = []
    made = study(notes, **keys, search={"trials": 3})
    spend(made)
    (note,), refused = notes, users_study().trials[1]
    assert note.startswith("Trial 1 of main was queued") and reason in note
    assert refused.state.name == "FAIL" and reason in refused.user_attrs["refused"]
    assert [record.number for record in SweepFolder(Path()).trials()["main"]] == [0, 2, 3]
    assert not study(**keys, search={"trials": 3}).unstarted


def test_a_running_trial_that_another_program_ends_stops_the_search_and_is_replaced():
    made = study(lam=LAM, search={"trials": 2})
    (number,) = ask(made)
    users_study().tell(number, 0.99)
    with pytest.raises(GspTuneError, match="Another program ended a running trial"):
        tell(made, {number: Outcome([0.5])})
    spend(resumed := study(lam=LAM, search={"trials": 2}))
    assert [record.number for record in resumed.records] == [1, 2]
