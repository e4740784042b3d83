"""The best validation figure against compute: our search, random search, and the stock stack.

The stock stack is Ray Tune's `Tuner`, `OptunaSearch` and ASHA around a plain PyG loop, on the same
splits and pre-trained weights. Compute is the CPU time of the trials themselves, without any
start-up or scheduling. Finished searches are kept in the output folder, so the command resumes.
"""

import argparse
import json
import shutil
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from gsp_tune.cluster.connection import connect
from gsp_tune.config.settings import Resources
from gsp_tune.config.space import load_space
from gsp_tune.in_process import search_here
from gsp_tune.models.field import Cutter
from gsp_tune.pyg import make_pyg_importable
from gsp_tune.record.folder import SweepFolder
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs
from gsp_tune.training.learner import Problem
from gsp_tune.workspace import Workspace

TRIALS, EPOCHS, REPORTS = 40, 90, 9
LAM, LR, K, BACKBONES = [1e-5, 1e-2], [1e-4, 1e-1], [5, 10, 20], ["gcn", "gat", "sage"]
FIXED = {"method": "gsmfp", "adapter": "svd", "epochs": EPOCHS, "splits": 3, "seed": 80}
FIXED |= {"layers": 2, "hidden": 128, "pretrain": {"dataset": "target", "epochs": 50}}
FIXED |= {"controls": [], "checkpoints": False, "search.trials": TRIALS}
SEARCHED = {"lam": {"loguniform": LAM}, "lr": {"loguniform": LR}, "k": {"choice": K}}
SEARCHED["backbone"] = {"choice": BACKBONES}
RIVALS = ("random", "stock")
OURS = {
    "default": {},
    "default with asha": {"search.pruner": "asha"},
    "random": {"search.sampler": "random"},
}


def plan_of(dataset: str, keys: dict) -> Plan:
    space = load_space(FIXED | SEARCHED, keys | {"dataset": dataset})
    return Plan.of(space, Inputs(Workspace.from_environment(), space.most_shots))


def ours(dataset: str, way: str, seed: int) -> list[tuple[float, float]]:
    """Each trial's seconds and figure. That of a pruned trial is 0."""
    plan, scratch = (
        plan_of(dataset, OURS[way] | {"search.sampler_args.seed": seed}),
        tempfile.mkdtemp(),
    )
    started = time.process_time(), time.perf_counter()
    (cell,) = search_here(plan, SweepFolder(Path(scratch))).cells
    # A trial records time by the clock, which on a busy machine is more than the CPU's.
    share = (time.process_time() - started[0]) / (time.perf_counter() - started[1])
    shutil.rmtree(scratch)
    return [
        (share * t.outcome.seconds, t.outcome.score * (t.state == "complete")) for t in cell.trials
    ]


def plain_trial(sampled: dict, prepared: dict) -> None:
    make_pyg_importable()
    from benchmarks.baseline import prompt_tuning

    torch.set_num_threads(1)
    started, (config, graph, parts) = time.process_time(), prepared[sampled["backbone"]]
    config, splits, loops = config.changed(sampled), parts["splits"], []
    for train, val in zip(splits.train, splits.val, strict=True):
        one = parts | {"splits": replace(splits, train=[train], val=[val])}
        loops.append(prompt_tuning(config, Problem(Cutter(graph), **one), False, pretrained=True))
    for _ in range(REPORTS):
        for _, (step, _) in product(range(EPOCHS // REPORTS), loops):
            step()
        figure = np.mean([validate() for _, validate in loops])
        tune.report({"val_accuracy": figure, "seconds": time.process_time() - started})


def stock(dataset: str, seed: int) -> list[tuple[float, float]]:
    plan = plan_of(dataset, {})
    configs = {name: plan.cells[0].config({"backbone": name}) for name in BACKBONES}
    prepared = {n: (c, plan.inputs.graph(c), plan.inputs.parts(c)) for n, c in configs.items()}
    space = {"lam": tune.loguniform(*LAM), "lr": tune.loguniform(*LR), "k": tune.choice(K)}
    with connect(None, Resources()), tempfile.TemporaryDirectory() as scratch:
        results = tune.Tuner(
            tune.with_parameters(plain_trial, prepared=prepared),
            param_space=space | {"backbone": tune.choice(BACKBONES)},
            tune_config=tune.TuneConfig(
                metric="val_accuracy",
                mode="max",
                num_samples=TRIALS,
                max_concurrent_trials=1,
                search_alg=OptunaSearch(seed=seed),
                scheduler=ASHAScheduler(max_t=REPORTS, reduction_factor=3),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(fail_fast=True)
            ),
        ).fit()
    last = sorted((result.metrics for result in results), key=lambda metrics: metrics["timestamp"])
    return [(m["seconds"], m["val_accuracy"] * (m["training_iteration"] == REPORTS)) for m in last]


def mean_curve(searches: list[list]) -> pd.Series:
    """By compute, the best figure so far in %, as a mean over the searches."""
    curves = []
    for trials in searches:
        seconds, figures = np.transpose(trials)
        curves.append(pd.Series(100 * np.maximum.accumulate(figures), np.cumsum(seconds)))
    return pd.concat(curves, axis=1, sort=True).ffill().dropna().mean(axis=1)


def share_to_reach(curve: pd.Series, rival: list[list]) -> float:
    """The compute in which the curve reaches the rival's final figure, over the rival's own."""
    reached = curve.index[curve >= mean_curve(rival).iloc[-1] - 1e-9]
    return (
        reached[0] / np.mean([np.sum(trials, 0)[0] for trials in rival]) if len(reached) else np.nan
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--repeats", type=int, default=3, help="of each of our searches")
    parser.add_argument("--stock-repeats", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True)
    arguments, rows = parser.parse_args(), {}
    arguments.out.mkdir(parents=True, exist_ok=True)
    figure = Figure((2.6 * len(arguments.datasets), 2.8), layout="constrained")
    for dataset, ax in zip(
        arguments.datasets,
        figure.subplots(1, len(arguments.datasets), squeeze=False)[0],
        strict=True,
    ):
        searches: dict[str, list] = {way: [] for way in (*OURS, "stock")}
        for way, done in searches.items():
            for seed in range(arguments.stock_repeats if way == "stock" else arguments.repeats):
                if not (path := arguments.out / f"{dataset}-{way}-{seed}.json").exists():
                    path.write_text(
                        json.dumps(
                            stock(dataset, seed) if way == "stock" else ours(dataset, way, seed)
                        )
                    )
                done.append(json.loads(path.read_text()))
        curves = {way: mean_curve(done) for way, done in searches.items()}
        rows[dataset] = {
            way: f"{c.iloc[-1]:.1f} in {np.mean([np.sum(t, 0)[0] for t in searches[way]]):.1f} s"
            for way, c in curves.items()
        }
        for way, rival in [*product(["default"], RIVALS), *zip(RIVALS, RIVALS, strict=True)]:
            rows[dataset][f"{way} / {rival}"] = round(
                share_to_reach(curves[way], searches[rival]), 3
            )
        for way, curve in curves.items():
            ax.step(curve.index, curve, where="post", label=way)
        best = max(curve.iloc[-1] for curve in curves.values())
        ax.set(title=dataset, xscale="log", xlabel="seconds of trials", ylim=(best - 12, best + 1))
    figure.axes[0].set_ylabel("best validation accuracy, %")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(arguments.out / "search.png", dpi=100)
    print(pd.DataFrame(rows).to_string())


if __name__ == "__main__":
    main()
