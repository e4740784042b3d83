"""How long the labelling loop's commands take, from start to exit."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.generated import planted, write_files
from benchmarks.system import GB, Watched, watch
from gsp_tune.data.load import load_dataset
from gsp_tune.workspace import Workspace


def show(what: str, watched: Watched) -> None:
    peak = max(memory for _, memory, _ in watched.driver) / GB
    print(f"{what}: {watched.seconds:.1f} s, and {peak:.1f} GB in the command's own process")


def two_rounds(home: Path, name: str) -> None:
    truth = load_dataset(name, Workspace.from_environment())
    truth.without_labels().bundle().write(data := home / "graph.safetensors")

    def labelled(source: Path, count: int, n_random: int = 0) -> Path:
        path = home / f"labels-{len(list(home.glob('labels-*')))}.csv"
        show(
            "suggest",
            watch(home, "suggest", source, "-n", count, "--random", n_random, "--to", path),
        )
        sheet = pd.read_csv(path)
        sheet.assign(label=[truth.classes[truth.labels[i]] for i in sheet["id"]]).to_csv(
            path, index=False
        )
        return path

    first, second = home / "first", home / "second"
    keys = f"dataset={data}", f"dataset.labels={labelled(data, 21)}"
    show("sweep", watch(home, "sweep", "recommended", *keys, "--out", first))
    show("retrain", watch(home, "retrain", first, labelled(first, 35, 20), "--out", second))
    show("score", watch(home, "score", second, labelled(second, 100, 100)))
    show("explain", watch(home, "explain", second, 0))
    show("embed", watch(home, "embed", second, "--to", home / "vectors.parquet"))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.rounds", description=__doc__)
    parser.add_argument("--dataset", default="Cora", help="a benchmark for the whole loop")
    parser.add_argument(
        "--nodes",
        nargs="*",
        type=int,
        default=[20_000, 1_000_000],
        help="of generated graphs for suggest",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        two_rounds(home := Path(scratch), arguments.dataset)
        for n_nodes in arguments.nodes:
            folder = home / str(n_nodes)
            write_files(planted(n_nodes, 10 * n_nodes, 16, 4), folder, n_labels=0)
            show(
                f"suggest at {n_nodes:,} nodes",
                watch(home, "suggest", folder, "-n", 50, "--to", folder.with_suffix(".csv")),
            )


if __name__ == "__main__":
    main()
