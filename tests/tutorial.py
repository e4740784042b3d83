"""Runs a page of the manual as its reader would, and holds it to the output that it shows."""

import re
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.harness import ROOT, until
from tests.helpers import free_port

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)*(?:e[+-]?\d+)?")
LEFT_OUT = "…"
RAY_PORT = "6379"


@dataclass
class Step:
    """A block of commands or Python, and the output that the page shows below it."""

    language: str
    code: str
    shown: str = ""


def steps_of(page):
    steps = []
    for language, text in BLOCK.findall((ROOT / page).read_text()):
        if language == "text":
            steps[-1].shown += text
        else:
            steps.append(Step(language, text))
    return steps


def wording(line):
    """The line without what may vary between runs: its numbers and the widths of its columns."""
    return re.sub("─+", "─", " ".join(NUMBER.sub("0", line).split()))


def first_missing(shown, printed):
    """The first shown line that was not printed in its turn, or None. `…` stands for any text."""
    remaining = iter(map(wording, printed.splitlines()))
    for line in shown.splitlines():
        if line.strip() in ("", LEFT_OUT):
            continue
        pattern = ".*".join(re.escape(part.strip()) for part in wording(line).split(LEFT_OUT))
        if not any(re.fullmatch(pattern, candidate) for candidate in remaining):
            return line
    return None


def follow(page, harness):
    """Runs every block of the page in order, and returns all that they printed."""
    ray_port, outputs = str(free_port()), []
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # With this file `ray.init()` does not ask the clouds' metadata addresses who it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # As for a reader, the head makes the token and the workspace is in the working directory.
        del harness.environment["RAY_AUTH_TOKEN"]
        harness.environment |= {"HOME": home, "GSP_TUNE_HOME": "", "PYTHONUNBUFFERED": "1"}
        try:
            for step in steps_of(page):
                code = step.code.replace(RAY_PORT, ray_port)
                if step.language == "python":
                    Path(harness.home, "step.py").write_text(code)
                    code = "python step.py"
                if code.startswith(("launch/node.sh", "gsp-tune ui")):
                    printed = _start_server(code, step.shown, harness, home)
                else:
                    printed = harness.finish(harness.start(["bash", "-ec", code]))
                outputs.append((step, printed))
        finally:
            harness.close()
    for step, printed in outputs:
        missing = first_missing(step.shown, printed)
        assert missing is None, f"{page} shows\n{missing}\nbut\n{step.code}printed\n{printed}"
    return "".join(printed for _, printed in outputs)


def _start_server(code, shown, harness, scratch):
    """Starts a command that the reader leaves running, with options that keep it out of the way."""
    words = shlex.split(code, comments=True)
    if words[0] == "gsp-tune":
        words += ["--no-browser", "--port", free_port()]
    else:
        words += ["--object-store-memory", 100_000_000]
        if "head" in words:
            words += ["--temp-dir", scratch]
    assert shown, "the page must show what a server prints once it is ready"
    server = harness.start(["env", *words])
    until(lambda: server.poll() is not None or not first_missing(shown, harness.said(server)))
    assert server.poll() is None, harness.said(server)
    return harness.said(server)
