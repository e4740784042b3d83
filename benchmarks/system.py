"""Whole commands, watched from outside."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.generated import planted, write_files
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.trials import TrialRecord

COMMAND = [sys.executable, "-m", "gsp_tune"]
GB = 2**30
PLAIN = Path(__file__).with_name("plain.yaml")
SEARCH = ["lam={loguniform: [1e-5, 1e-2]}", "pretrain.objective=none", "controls=[]"]


@dataclass
class Watched:
    started: float = field(default_factory=time.time)
    seconds: float = 0
    worker_peak: float = 0
    total_peak: float = 0
    """Proportional set size, summed over all processes, so that shared pages count once."""
    driver: list[tuple[float, float, float]] = field(default_factory=list)
    """Time, resident memory and CPU seconds."""


def watch(home: Path, *arguments: object, totals: bool = False) -> Watched:
    watched = Watched()
    with tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"GSP_TUNE_HOME": str(home)}
        driver = psutil.Popen(
            [*COMMAND, *map(str, arguments)], env=environment, stdout=log, stderr=log
        )
        while driver.poll() is None:
            with suppress(psutil.Error):
                watched.driver.append(
                    (time.time(), driver.memory_info().rss, sum(driver.cpu_times()[:2]))
                )
                family = [driver, *driver.children(recursive=True)]
                workers = [p.memory_info().rss for p in family if p.name().startswith("ray::")]
                watched.worker_peak = max([watched.worker_peak, *workers])
                if totals:
                    total = sum(p.memory_full_info().pss for p in family)
                    watched.total_peak = max(watched.total_peak, total)
            time.sleep(0.5 if totals else 0.25)
        if driver.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    watched.seconds = time.time() - watched.started
    return watched


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def trials_in(folder: Path) -> list[TrialRecord]:
    return sorted(SweepFolder(folder).trials()["main"], key=lambda trial: trial.ended)


def startup() -> Iterator[str]:
    """how soon the command answers"""
    for name, arguments in (
        ("--help", ["--help"]),
        ("a config error", ["sweep", "cora", "lamm=1"]),
    ):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            subprocess.run([*COMMAND, *arguments], capture_output=True)
            times.append(time.perf_counter() - started)
        yield f"{name}: {median(times):.2f} s"
    with scratch() as home:
        cold = watch(home, "sweep", "quickstart")
        yield f"the quickstart, in a new workspace: {cold.seconds:.0f} s"
        warm = watch(
            home, "sweep", "quickstart", "search.trials=2", "controls=[]", "--out", home / "warm"
        )
        first = trials_in(home / "warm")[0].ended - warm.started
        yield f"a warm quickstart's first result: {first:.1f} s"


def swept() -> Iterator[str]:
    """a trial on Cora by the seconds in `trials.csv`, against the plain PyG loop"""
    import torch

    from benchmarks.training import TRIAL, against_baselines, prepared
    from gsp_tune.models.runtime import computing

    keys = [f"{key}={value}" for key, value in TRIAL.items()]
    keys += ["controls=[]", "checkpoints=false", "lam={loguniform: [1e-5, 1e-2]}"]
    for adapter in ("learned", "svd"):
        with scratch() as home:
            search = [f"adapter={adapter}", "search.trials=32", "--out", home / "out"]
            watch(home, "sweep", "lambda-path", *keys, *search)
            ours = median(trial.outcome.seconds for trial in trials_in(home / "out"))
        config, problem = prepared({"dataset": "Cora", "adapter": adapter}, torch.device("cpu"))
        with computing(1):
            yield f"{adapter:7} ours {ours:5.2f} s" + against_baselines(config, problem, ours)


def fit() -> Iterator[str]:
    """`recommended` on Cora in a new process and workspace, by `sweep` and by `gsp_tune.fit`"""
    with scratch() as home:
        yield f"sweep: {watch(home, 'sweep', 'recommended', 'dataset=Cora').seconds:.1f} s"
    code = "import time, gsp_tune; fit = gsp_tune.fit; started = time.time()"
    code += "; fit('recommended', dataset='Cora'); print(time.time() - started)"
    with scratch() as home:
        environment, started = os.environ | {"GSP_TUNE_HOME": str(home)}, time.time()
        call = float(subprocess.check_output([sys.executable, "-c", code], env=environment))
        yield f"fit: {time.time() - started:.1f} s, of which the call takes {call:.1f} s"


def busy() -> Iterator[str]:
    """workers' busy share over 200 trials on Cora, from the first's start to the last's end"""
    with scratch() as home:
        watch(
            home,
            "sweep",
            "lambda-path",
            *SEARCH,
            "search.trials=200",
            "checkpoints=false",
            "--out",
            home / "out",
        )
        trials = trials_in(home / "out")
        span = trials[-1].ended - min(trial.ended - trial.outcome.seconds for trial in trials)
        slots = len(os.sched_getaffinity(0))
        worked = sum(trial.outcome.seconds for trial in trials)
        yield f"{worked / span / slots:.1%} of {slots} slots, over {span:.0f} s"


def memory() -> Iterator[str]:
    """a worker's peak resident memory over a short sweep with pre-training, controls and refit"""
    with scratch() as home:
        planted(169_343, 1_166_243, 128, 40).bundle().write(
            generated := home / "arxiv-sized.safetensors"
        )
        for dataset in ("Physics", generated):
            keys = [f"dataset={dataset}", "shots=1", "lam=1e-4", "epochs=5", "pretrain.epochs=1"]
            watched = watch(home, "sweep", PLAIN, *keys)
            yield f"{Path(dataset).stem}: {watched.worker_peak / GB:.2f} GB"


def driver() -> Iterator[str]:
    """2,000 TPE trials of one tiny step each, so that the driver is the limit"""
    tiny = [
        "epochs=1",
        "splits=1",
        "hidden=8",
        "layers=1",
        "checkpoints=false",
        "search.trials=2000",
    ]
    with scratch() as home:
        watched = watch(home, "sweep", PLAIN, *SEARCH, *tiny, "--out", home / "out")
        ends = [trial.ended for trial in trials_in(home / "out")]
        for name, first, last in (
            ("trials 100 to 300", 99, 299),
            ("the last 200", -201, -1),
            ("all", 0, -1),
        ):
            before, after = (
                min(watched.driver, key=lambda s: abs(s[0] - ends[i])) for i in (first, last)
            )
            count = (last - first) % len(ends)
            yield (
                f"{name}: {count / (ends[last] - ends[first]):.1f} trials/s, "
                f"{1000 * (after[2] - before[2]) / count:.0f} ms of driver CPU each, "
                f"driver memory {before[1] / GB:.2f} to {after[1] / GB:.2f} GB"
            )
        complete = len(ends) / (watched.started + watched.seconds - ends[0])
        yield f"from the first result to MLflow being complete: {complete:.1f} trials/s"
        yield f"the whole command: {watched.seconds:.0f} s"


def packed_search() -> Iterator[str]:
    """96 TPE trials over λ, rate and decay on Cora under `recommended`'s pipeline, with one worker:
    the seconds until the best validation figure of the unpacked search is reached"""
    keys = ["dataset=Cora", "method=gsfp", "views=smoothed+encoded", "hops=10", "whitening=-1"]
    keys += ["refinements=10", "backbone=gcn", "weight_decay={loguniform: [1e-5, 1e-1]}"]
    keys += ["head=prototypes", "diffusion=0", "search.sampler=tpe"]
    keys += ["search.portfolio=[]", "ensemble=false"]
    keys += ["search.trials=96", "controls=[]", "checkpoints=false", "resources.workers=1"]
    with scratch() as home:
        for seed in range(3):
            progress = {}
            for pack in ("1", "auto"):
                run_keys, out = [f"seed={seed}", f"resources.pack={pack}"], home / f"{seed}-{pack}"
                watch(home, "sweep", "recommended", *keys, *run_keys, "--out", out)
                trials = trials_in(out)
                # A worker's own start is left out: the clock starts with the first pack's training.
                first = [t for t in trials if t.outcome.seconds == trials[0].outcome.seconds]
                start = trials[0].ended - len(first) * trials[0].outcome.seconds
                progress[pack] = [
                    (trial.ended - start, trial.outcome.score or 0) for trial in trials
                ]
            goal, line = max(score for _, score in progress["1"]), f"seed {seed}"
            for pack, points in progress.items():
                reached = next(
                    (f"{at:.1f} s" for at, score in points if score >= goal - 1e-9), "never"
                )
                best = max(score for _, score in points)
                line += f" | pack {pack}: {reached}; best {best:.2%}, all in {points[-1][0]:.1f} s"
            yield line


def files() -> Iterator[str]:
    """`recommended`, from CSV files with 16 features to predictions, summed over all processes"""
    for n_nodes, n_labels in ((20_000, 1000), (1_000_000, 60)):
        with scratch() as home:
            write_files(planted(n_nodes, 10 * n_nodes, 16, 4), home / "graph", n_labels)
            dataset, out = f"dataset={home / 'graph'}", home / "out"
            swept = watch(home, "sweep", "recommended", dataset, "--out", out, totals=True)
            predicted = watch(home, "predict", out, "--to", home / "p.csv", totals=True)
            yield (
                f"{n_nodes:,} nodes, {n_labels:,} labels: "
                f"sweep {swept.seconds:.0f} s, {swept.total_peak / GB:.1f} GB; "
                f"predict {predicted.seconds:.0f} s, {predicted.total_peak / GB:.1f} GB"
            )
