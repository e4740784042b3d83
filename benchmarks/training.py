"""Training in this process, beside the baseline."""

import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.generated import planted
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Dataset, adjacency_of, symmetrised
from gsp_tune.models.encoder import Architecture
from gsp_tune.models.field import Cutter
from gsp_tune.models.runtime import computing
from gsp_tune.pretrain.loop import pretrain
from gsp_tune.training.inputs import Inputs
from gsp_tune.training.learner import Learner, Problem, trained
from gsp_tune.training.pack import Pack
from gsp_tune.training.sizing import pack_room
from gsp_tune.workspace import Workspace

BASELINE_STEPS = 20
REPEATS = 3
# The weights' values do not change the work, so an untrained encoder stands in.
TRIAL = {
    "shots": 1,
    "splits": 5,
    "epochs": 300,
    "pretrain.objective": "none",
    "pretrain.dataset": "Photo",
}
TRIALS: list[dict[str, Any]] = [
    {"dataset": "Cora"},
    {"dataset": "Cora", "adapter": "svd"},
    {"dataset": "Photo"},
    {"dataset": "Photo", "adapter": "svd"},
    {"dataset": "Cora", "method": "gsmfp"},
    {"dataset": "Cora", "backbone": "gat"},
    {"dataset": "Cora", "backbone": "sage"},
]
OTHERS = [{"backbone": name} for name in ("gin", "transformer")]
OTHERS += [{"method": name} for name in ("edgeprompt", "edgeprompt-plus", "spiking-gpf")]
OTHERS += [
    {"method": name, "adapter": adapter}
    for name in ("uniprompt", "dagprompt", "graphtop", "pronog")
    for adapter in ("learned", "svd")
]
SMALL_FIELDS = [
    {"dataset": name, "adapter": adapter}
    for name in ("MUTAG", "Wisconsin")
    for adapter in ("learned", "svd")
]
PAPER = {
    "readout": "subgraph",
    "features": "paper",
    "undirected": False,
    "prompt_init": "glorot",
    "epochs": 1000,
}


def seconds(work: Callable[[], object], times: int = 1) -> float:
    """For one call, on average. On CPU it is the thread's time, which other load disturbs less."""

    def now() -> float:
        if not torch.cuda.is_initialized():
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    started = now()
    for _ in range(times):
        work()
    return (now() - started) / times


def prepared(
    keys: dict[str, Any], device: torch.device, dataset: Dataset | None = None
) -> tuple[Config, Problem]:
    with tempfile.TemporaryDirectory() as scratch:
        if dataset:
            dataset.bundle().write(path := Path(scratch, "given.safetensors"))
            keys = keys | {"dataset": str(path)}
        config, inputs = Config.of(TRIAL | keys), Inputs(Workspace.from_environment())
        return config, Problem(Cutter(inputs.graph(config)), **inputs.parts(config), device=device)


def cold_trial(config: Config, problem: Problem) -> None:
    """With set-up and validation, and nothing kept from an earlier trial."""
    fresh = Problem(
        Cutter(problem.cutter.graph),
        problem.splits,
        problem.encoder,
        problem.projection,
        problem.device,
    )
    trained(config, fresh).validate()


def against_baselines(config: Config, problem: Problem, ours: float, count: int = 2) -> str:
    """`ours` is the seconds for one trial. Not every model has the second, sparse form."""
    from benchmarks import baseline, graph_methods

    line = ""
    for name, sparse in (("edge_index", False), ("sparse", True))[:count]:
        if config.method in graph_methods.PLAIN:
            step, validate = graph_methods.prompt_tuning(config, problem)
        else:
            step, validate = baseline.prompt_tuning(config, problem, sparse)
        first = seconds(step)
        rest = (config.epochs - 1) * seconds(step, BASELINE_STEPS)
        theirs = config.splits * (first + rest + seconds(validate))
        line += f" | {name} {theirs:7.1f} s, {theirs / ours:5.0f}×"
    return line


def trials(device: torch.device) -> Iterator[str]:
    """a whole trial (5 splits × 300 epochs); the baselines are extrapolated from 20 steps"""
    for keys in TRIALS:
        config, problem = prepared(keys, device)
        with computing(1):
            times = [seconds(partial(cold_trial, config, problem))]
            while len(times) < REPEATS and sum(times) < 20:
                times.append(seconds(partial(cold_trial, config, problem)))
            line = f"{' '.join(keys.values()):12} ours {median(times):6.2f} s"
            yield line + against_baselines(config, problem, median(times))


def others(device: torch.device) -> Iterator[str]:
    """the same on Cora, for the later backbones and methods"""
    for keys in OTHERS:
        config, problem = prepared({"dataset": "Cora"} | keys, device)
        with computing(1):
            ours = seconds(partial(cold_trial, config, problem))
            line = f"{' '.join(keys.values()):17} ours {ours:6.2f} s"
            yield line + against_baselines(config, problem, ours, 1)


def packs(device: torch.device) -> Iterator[str]:
    """a trial's share of a λ grid in packs, set-up and validation included. On a card: 64 trials,
    against the baselines. On a CPU: 16, against one at a time"""
    on_card = device.type == "cuda"
    for keys in TRIALS if on_card else SMALL_FIELDS:
        config, problem = prepared(keys, device)
        configs = [
            config.changed({"lam": lam})
            for lam in np.geomspace(1e-5, 1e-2, 64 if on_card else 16).tolist()
        ]
        free = torch.cuda.mem_get_info()[0] // 2 if on_card else None
        on = problem.cutter.graph, problem.splits, Architecture.of(config), device.type, free
        room = pack_room(config, *on)
        with computing(1):
            _in_packs(configs[:1], problem, 1)
            ours = seconds(partial(_in_packs, configs, problem, room)) / len(configs)
            line = f"{' '.join(keys.values()):17} packs of {room:2}: {ours:.3f} s"
            if on_card:
                yield line + against_baselines(config, problem, ours)
            else:
                alone = seconds(partial(_in_packs, configs, problem, 1)) / len(configs)
                yield f"{line} | alone {alone:.3f} s, {alone / ours:.2f}×"


def _in_packs(configs: list[Config], problem: Problem, size: int) -> None:
    for start in range(0, len(configs), size):
        pack = Pack(configs[start : start + size], problem)
        pack.train_until(configs[0].epochs).held_out()
    if (captured := pack.stacks[0].captured) and captured.failure:
        print(f"The step was not captured: {captured.failure}")


def pretraining(device: torch.device) -> Iterator[str]:
    """100 epochs of GraphMAE on Photo; the baselines are extrapolated from 20 steps"""
    from benchmarks import baseline

    config = Config.of({"dataset": "Photo"})
    source = Inputs(Workspace.from_environment()).source(config).values()
    with computing(1):
        ours = seconds(partial(pretrain, config, *source, device))
        yield f"ours {ours:.1f} s"
        for name, sparse in (("edge_index", False), ("sparse", True)):
            step = baseline.graphmae(config, *source, sparse, device)
            theirs = seconds(step) + (config.pretraining.epochs - 1) * seconds(step, BASELINE_STEPS)
            yield f"{name} {theirs:.1f} s, {theirs / ours:.1f}×"


def growth(device: torch.device) -> Iterator[str]:
    """a trial's training, with its set-up, when the graph grows tenfold at a mean degree of 4"""
    for n_nodes in (20_000, 200_000):
        config, problem = prepared(
            {"dataset": "planted"}, device, planted(n_nodes, 2 * n_nodes, 128, 7)
        )
        with computing(1):
            ours = median(seconds(partial(trained, config, problem)) for _ in range(REPEATS))
        yield f"{n_nodes:,} nodes: {ours:.2f} s"


def hubs(device: torch.device) -> Iterator[str]:
    """an epoch of pre-training when a graph grows tenfold, and with it five hubs that each link to
    a fifth of its nodes"""
    for n_nodes in (100_000, 1_000_000):
        graph, nodes = planted(n_nodes, 2 * n_nodes, 16, 4).graph, np.arange(n_nodes)
        adjacency = symmetrised(graph.adjacency + adjacency_of(nodes, nodes % 5, n_nodes))
        source = replace(graph, adjacency=adjacency), np.eye(16, 100, dtype=np.float32)
        config = Config.of({"dataset": "", "layers": 2, "hidden": 128, "pretrain.epochs": 1})
        with computing(1):
            yield f"{n_nodes:,} nodes: {seconds(partial(pretrain, config, *source, device)):.1f} s"


def paper(device: torch.device) -> Iterator[str]:
    """the paper's protocol for one λ (5 splits × 1,000 epochs), with validation and test"""
    for name in ("COX2", "Cora"):
        started = time.process_time()
        config, problem = prepared({"dataset": name} | PAPER, device)
        with computing(1):
            learner = trained(config, problem)
            learner.validate()
            learner.probabilities(problem.splits.test)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        yield f"{name}: {time.process_time() - started:.1f} CPU s, peak so far {peak:.2f} GB"


def profile(device: torch.device) -> Iterator[str]:
    """one split's step: its dense products against the machine's rate, and where the time goes"""
    with computing(1):
        square = torch.randn(1024, 1024)
        peak = (
            2 * 1024**3 / min(seconds(partial(torch.mm, square, square)) for _ in range(10)) / 1e9
        )
        yield f"1024² matrix product: {peak:.0f} GFLOP/s"
        for keys in (*TRIALS, {"dataset": "Cora"} | PAPER, {"dataset": "COX2"} | PAPER):
            config, problem = prepared(keys, device)
            learner = Learner(config, problem)
            learner.train_until(5)
            step = seconds(partial(learner.train_until, 55)) / 50
            with FlopCounterMode(display=False) as counter:
                learner.train_until(105 if step < 0.02 else 65)
            flops = counter.get_total_flops() / (50 if step < 0.02 else 10)
            with torch.profiler.profile() as profiler:
                learner.train_until(130)
            yield (
                f"{' '.join(list(keys.values())[:2]):14} {1000 * step / config.splits:6.2f} ms, "
                f"{flops / step / 1e9 / peak:4.0%} of that rate | {_shares(profiler)}"
            )


def _shares(profiler: Any) -> str:
    """Of the time inside PyTorch's operators."""
    kinds = {"mm": "dense products", "embedding_bag": "sparse products", "adam": "Adam"}
    totals = dict.fromkeys([*kinds.values(), "small operators and autograd"], 0.0)
    for event in profiler.key_averages():
        kind = next((name for part, name in kinds.items() if part in event.key), list(totals)[-1])
        totals[kind] += event.self_cpu_time_total
    return ", ".join(f"{kind} {total / sum(totals.values()):.0%}" for kind, total in totals.items())
