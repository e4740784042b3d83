"""A method and an objective that misbehave on request. Sweeps load them as a user's own file."""

import os
import signal
import time
from pathlib import Path

import gsp_tune


def wait_at(gate):
    """Holds for as long as the file exists, and says that it does."""
    if gate.exists():
        gate.with_suffix(".reached").touch()
    while gate.exists():
        time.sleep(0.05)


class Faulty(gsp_tune.Method):
    class Options(gsp_tune.Options):
        folder: str = ""
        act: str = "0"
        pause: float = 0
        lam: float = 1

    def before_training(self, z, labels):
        folder, act = Path(self.options.folder), self.options.act
        if not self.options.folder:
            return
        with (folder / "starts").open("a") as log:
            print(act, os.getpid(), file=log)
        time.sleep(self.options.pause)
        wait_at(folder / f"hold-{act if self.options.lam else 'final'}")
        if act == "raise" or self.options.lam == 2:
            raise ValueError("as asked")
        if act == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if act == "hang":
            sum(range(10**15))  # Never gives the GIL back.

    def logits(self, z):
        return super().logits(z) * (float("nan") if self.options.act == "nan" else 1)


class Packed(Faulty):
    packable = True


class Held(gsp_tune.Objective):
    class Options(gsp_tune.Options):
        folder: str = ""

    def loss(self, encoder, batch):
        if self.options.folder:
            wait_at(Path(self.options.folder) / "hold-pretrain")
        return encoder(batch.x, batch.blocks).square().mean()
