"""How long a dataset's texts take to embed, against sentence-transformers' own `encode`.

Each run is a new process, and counts from the texts being in memory to their vectors being so.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from gsp_tune.config.space import dataset_from
from gsp_tune.data.load import load_dataset
from gsp_tune.workspace import Workspace


def by_the_library(texts) -> float:
    started = time.perf_counter()
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(str(texts.model.folder())).encode(texts.strings.tolist())
    return time.perf_counter() - started


def by_gsp_tune(texts) -> float:
    started = time.perf_counter()
    texts.vectors()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.embedding", description=__doc__)
    parser.add_argument("datasets", nargs="+", help="each a mapping with a text_model")
    runs = {"encode": by_the_library, "first run": by_gsp_tune, "second run": by_gsp_tune}
    for spec in parser.parse_args().datasets:
        data = load_dataset(dataset_from([spec], None), Workspace.from_environment())
        with tempfile.TemporaryDirectory() as os.environ["GSP_TUNE_HOME"]:
            for name, run in runs.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds = process.submit(run, data.graph.texts).result()
                print(f"{data.name}, {name}: {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    main()
