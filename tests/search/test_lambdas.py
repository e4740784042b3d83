"""`lam: auto`, on invented curves of sparsity and on real training."""

import numpy as np
import pytest
from scipy.special import expit

from gsp_tune.errors import GspTuneError
from gsp_tune.record.outcome import Outcome
from tests.helpers import SMALL, trained
from tests.search.test_plan import plan
from tests.search.test_study import ask, spend, study, tell


def curve(centre, spread):
    """Of a prompt of 100 features, which is half empty at `centre` times the rate."""
    return lambda own: round(expit(np.log(own["lam"] / own["lr"] / centre) / spread), 2)


def thinned(sparsities):
    return {sparsity for sparsity in sparsities if 0.5 <= sparsity <= 0.995}


@pytest.mark.parametrize("spread", [0.1, 0.4, 1.5])
@pytest.mark.parametrize("centre", [0.02, 0.15, 1.2])
def test_a_path_spans_the_range_and_crowds_where_sparsity_moves(centre, spread):
    sparsity = curve(centre, spread)
    found = list(map(sparsity, spend(study(lam="auto"), sparsity=sparsity)))
    assert len(found) == 16 and min(found) <= 0.1 and max(found) >= 0.97
    assert len(thinned(found)) >= 5


@pytest.mark.parametrize("centre", [1e-5, 5e-3, 300])
def test_a_path_finds_a_range_far_from_its_first_guess(centre):
    sparsity = curve(centre, 0.4)
    found = list(map(sparsity, spend(study(lam="auto", search={"trials": 24}), sparsity=sparsity)))
    assert min(found) <= 0.1 and max(found) >= 0.97 and len(thinned(found)) >= 5


def test_a_path_depends_on_neither_validation_nor_packs_nor_resuming(tmp_path):
    sparsity, rng = curve(0.3, 0.3), np.random.default_rng(0)
    whole = spend(study(lam="auto"), sparsity=sparsity)
    (tmp_path / "optuna.log").unlink()
    spend(study(lam="auto", search={"trials": 6}), lambda _: rng.random(), 3, sparsity)
    ask(study(lam="auto"))
    resumed = spend(study(lam="auto"), lambda _: rng.random(), 8, sparsity)
    assert resumed == whole and len({own["lam"] for own in whole}) == 16


def test_a_round_waits_for_the_last_and_survives_its_failures():
    made = study(lam="auto")
    first = ask(made, 12)
    assert len(first) == 4 and not ask(made) and made.unstarted == 12
    made.tell([made.record(n, "failed", Outcome(error="no"), "") for n in (0, 2)])
    tell(made, {1: Outcome([0.5], 0.0), 3: Outcome([0.5], 1.0)})
    lams = [config.values["lam"] for config in ask(made, 12).values()]
    assert len(lams) == 4 and all(first[1].own["lam"] < lam < first[3].own["lam"] for lam in lams)


def test_each_point_of_a_grid_has_its_own_path():
    keys = {"method": {"grid": ["gsfp", "gpf"]}, "lr": {"grid": [1e-3, 1e-1]}}
    tried = spend(
        study(lam="auto", **keys), sparsity=lambda own: "lam" in own and curve(1, 0.3)(own)
    )
    paths = [
        [own["lam"] for own in tried if "lam" in own and own["lr"] == lr] for lr in (1e-3, 0.1)
    ]
    assert len(tried) == 34 and np.divide(*paths) == pytest.approx([0.01] * 16, rel=0.02)


@pytest.mark.parametrize("centre", [1e-3, 0.3, 20])
def test_a_search_draws_lambda_where_the_prompt_is_neither_dense_nor_empty(centre):
    sparsity, keys = curve(centre, 0.3), {"lr": {"loguniform": [1e-4, 1e-1]}}
    tried = spend(study(lam="auto", search={"sampler": "random"}, **keys), sparsity=sparsity)
    found = np.array(list(map(sparsity, tried)))
    assert len(found) == 30 and np.mean((found > 0.02) & (found < 1)) >= 0.8 and found.std() > 0.2


@pytest.mark.parametrize("optimizer", ["adam", "prox-adam", "sgd"])
@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
def test_real_prompts_thin_along_the_path(method, optimizer):
    keys, found = {"method": method, "optimizer": optimizer}, []

    def sparsity(values):
        found.append(trained(**keys, lam=values["lam"]).sparsity())
        return found[-1]

    spend(study(lam="auto", lr=SMALL["lr"], **keys), sparsity=sparsity)
    assert len(thinned(found)) >= 5 and min(found) < 0.2 and max(found) > 0.97


def test_without_any_sparsity_a_path_fills_its_first_range():
    lams = [own["lam"] for own in spend(study(lam="auto", optimizer="prox-adam"))]
    assert (min(lams), max(lams), len(set(lams))) == (1e-4, 0.1, 16)


def test_a_budget_takes_the_place_of_a_spaces_lambda_but_is_never_given_beside_one():
    (cell,) = (made := plan("quickstart", nonzeros={"grid": [1, 5]})).cells
    assert made.lapsed == ["lam"] and cell.points == [{"nonzeros": 1}, {"nonzeros": 5}]
    with pytest.raises(GspTuneError, match=r"lam: applies .* unless `nonzeros` is set"):
        plan(dataset="Cora", nonzeros=5, lam=0.1)
