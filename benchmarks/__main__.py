"""Prints the figures of docs/results/performance.md. Uses GSP_TUNE_DATA, or downloads."""

import argparse
import platform
from importlib import import_module

import torch

from gsp_tune.models.runtime import keep_freed_memory
from gsp_tune.pyg import make_pyg_importable

# By module and function. Those of `training` need neither Ray nor MLflow.
SECTIONS = {
    "trials": "training:trials",
    "packs": "training:packs",
    "others": "training:others",
    "pretraining": "training:pretraining",
    "growth": "training:growth",
    "hubs": "training:hubs",
    "profile": "training:profile",
    "paper": "training:paper",
    "startup": "system:startup",
    "swept": "system:swept",
    "fit": "system:fit",
    "busy": "system:busy",
    "memory": "system:memory",
    "driver": "system:driver",
    "packed-search": "system:packed_search",
    "files": "system:files",
    "mirror": "serving:mirror",
    "serving": "serving:serving",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"unknown sections: {', '.join(unknown)}")
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    make_pyg_importable()
    keep_freed_memory()  # As a worker does. The baselines gain by it too.
    hardware = torch.cuda.get_device_name() if on_gpu else platform.machine()
    print(f"{hardware}, torch {torch.__version__}, one thread for each training")
    for name in arguments.sections or (["trials", "packs", "pretraining"] if on_gpu else SECTIONS):
        module, function = SECTIONS[name].split(":")
        run = getattr(import_module(f"benchmarks.{module}"), function)
        print(f"\n## {name}: {run.__doc__}", flush=True)
        for line in run(torch.device(arguments.device)) if module == "training" else run():
            print(line, flush=True)


main()
