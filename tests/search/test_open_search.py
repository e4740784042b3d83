"""Optuna's and Ray Tune's own classes, used with a sweep or with its trainables."""

from pathlib import Path

import numpy as np
import optuna
import pytest

import gsp_tune
from gsp_tune.config.space import load_space
from gsp_tune.errors import GspTuneError
from gsp_tune.report.tables import lambda_frame
from tests.helpers import SMALL, optuna_storage, searched

SPACE = {"views": "raw", "head": "prototypes", "epochs": 9, "splits": 2, "shots": 2}
SPACE |= {"controls": [], "checkpoints": False, "optimizer": "prox-adam"}
RANGES = {"lam": {"loguniform": [1e-3, 10]}, "lr": {"loguniform": [1e-3, 0.3]}, "search.trials": 6}


def study_of(results):
    return optuna.load_study(study_name="main", storage=optuna_storage(results.folder.path))


@pytest.mark.parametrize(
    "keys",
    [
        {"search.sampler": "qmc", "search.pruner": "hyperband"},
        {"search.sampler": "gp", "search.sampler_args.n_startup_trials": 5},
        {"search.sampler": "nsga2", "search.sampler_args.population_size": 2},
        {"search.sampler": "optuna.samplers:RandomSampler", "search.pruner": "ASHA"},
    ],
    ids=lambda keys: keys["search.sampler"],
)
def test_optunas_samplers_and_pruners_run_and_resume(keys, graph_folder):
    first = searched(SPACE | RANGES | {"search.trials": 3}, dataset=graph_folder.as_posix(), **keys)
    trials = searched(SPACE | RANGES, dataset=graph_folder.as_posix(), **keys).cells[0].trials
    assert trials[:3] == first.cells[0].trials and "failed" not in {t.state for t in trials}
    assert len({(trial.values["lam"], trial.values["lr"]) for trial in trials}) == 6


def test_a_users_sampler_and_a_pruner_get_their_arguments(graph_folder):
    Path("mine.py").write_text(
        "import optuna\n"
        "class Ladder(optuna.samplers.RandomSampler):\n"
        "    def __init__(self, step):\n"
        "        super().__init__()\n"
        "        self.step = step\n"
        "    def sample_independent(self, study, trial, name, distribution):\n"
        "        return self.step * (trial.number + 1)\n"
    )
    keys = {"search.sampler": "mine.py:Ladder", "search.sampler_args": {"step": 0.01}}
    keys |= {"search.pruner": "optuna.pruners:ThresholdPruner", "search.pruner_args.upper": 0}
    trials = searched(SPACE | RANGES | keys, dataset=str(graph_folder)).cells[0].trials
    assert [trial.values["lr"] for trial in trials] == pytest.approx(0.01 * np.arange(1, 7))
    assert {trial.state for trial in trials} == {"pruned"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"search.sampler": "tpee"}, "Did you mean 'tpe'"),
        ({"search.sampler": "nowhere:Sampler"}, "Cannot import nowhere"),
        ({"search.pruner": "optuna.samplers:TPESampler"}, "that extends optuna.pruners"),
        ({"search.sampler_args.startup": 3}, "startup.*search.sampler_args"),
        ({"search.objectives": ["sparsity"]}, "metric and then sparsity"),
        ({"search.objectives": ["accuracy", "sparsity"], "search.pruner": "asha"}, "cannot prune"),
        ({"search.time_budget": "10 parsecs"}, "such as 10m"),
        ({"search.start_from": "."}, "not a sweep's folder"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(keys, message, graph_folder):
    with pytest.raises(GspTuneError, match=message):
        gsp_tune.fit(SPACE | RANGES, keys, dataset=graph_folder)


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), ("10m", 600), ("1H 30m", 5400), ("1e3", 1000)]
)
def test_a_time_may_have_units(written, seconds):
    keys = dict.fromkeys(["search.time_budget", "search.trial_timeout"], written)
    search = load_space(keys | {"dataset": "digits"}).settings.search
    assert search.time_budget == search.trial_timeout == seconds


def test_the_front_of_two_objectives_is_optunas(graph_folder):
    keys = {"search.objectives": ["macro-f1", "sparsity"], "search.trials": 12}
    results = searched(SPACE | RANGES | keys, dataset=str(graph_folder))
    study, table = study_of(results), lambda_frame(results).set_index("trial").sort_index()
    figures = table[["val_macro_f1", "sparsity"]]
    assert np.allclose([trial.values for trial in study.trials], figures)
    ours = figures[table["on_front"]].round(9).itertuples(index=False)
    assert set(ours) == {tuple(np.round(trial.values, 9)) for trial in study.best_trials}


def test_the_study_has_lambda_itself_and_names_the_winner(graph_folder):
    results = searched(SPACE | RANGES | {"lam": "auto"}, dataset=str(graph_folder))
    study, (cell,) = study_of(results), results.cells
    assert [t.params["lam"] for t in study.trials] == [t.values["lam"] for t in cell.trials]
    assert study.user_attrs["winner"] == cell.choice.trial


def test_evaluate_gives_the_figures_of_a_sweeps_trial(graph_folder):
    keys = SMALL | {"dataset": str(graph_folder), "shots": 2, "search.metric": "roc-auc"}
    (trial,) = searched(keys | {"controls": [], "checkpoints": False}).cells[0].trials
    assert trial.outcome.measured.items() <= gsp_tune.evaluate(keys).items()
    with pytest.raises(GspTuneError, match="diverged"):
        gsp_tune.evaluate(keys, lr=1e30, optimizer="sgd")


@pytest.mark.slow
def test_the_trainables_run_in_a_users_tuner(graph_folder, local_ray, workspace, tmp_path):
    from ray import tune

    def tuned(trainable, param_space, **options):
        return tune.Tuner(
            trainable,
            param_space=param_space,
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=1, **options),
            run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
        ).fit()

    keys = SMALL | {"dataset": str(graph_folder), "shots": 2, "epochs": 8}
    (trained,) = tuned(gsp_tune.trainable(keys, stage="pretrain"), {"pretrain": {"epochs": 4}})
    assert trained.metrics["epoch"] == 4 and gsp_tune.load_encoder(trained.metrics["encoder"])

    sampled = {"lr": tune.grid_search([0.05, 1e-7]), "k": 3, "pretrain.epochs": np.int64(4)}
    scheduler = tune.schedulers.ASHAScheduler(max_t=4, reduction_factor=2)
    options = {"scheduler": scheduler, "metric": "val_log_loss", "mode": "min"}
    good, poor = tuned(gsp_tune.trainable(keys, reports=4), sampled, **options)
    assert (good.metrics["training_iteration"], good.metrics["epoch"], poor.metrics["epoch"]) == (
        4,
        8,
        2,
    )
    alone = gsp_tune.evaluate(keys, {"pretrain.epochs": 4}, lr=0.05)
    assert good.metrics["val_log_loss"] == pytest.approx(alone["val_log_loss"], abs=1e-5)
    assert len(list(workspace.root.glob("cache/encoders/*"))) == 1

    (refused,) = tuned(gsp_tune.trainable(keys), {"seed": 1})
    assert "would read sealed labels" in str(refused.error)
