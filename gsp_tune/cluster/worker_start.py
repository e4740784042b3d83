"""What a worker of the private Ray does as it starts, before it is given anything."""

import os
from importlib import import_module

from gsp_tune.importing import importing_libraries

SETUP_HOOK = f"{__name__}.import_libraries"
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")


def tune_worker_variables() -> dict[str, str]:
    """The variables that Tune sets in its workers. If they are wrong, a sweep only starts later."""
    passed_on = {name: os.environ[name] for name in AWS_KEYS if name in os.environ}
    return {"PL_DISABLE_FORK": "1"} | passed_on


def import_libraries() -> None:
    """Imports all that a job needs, unless this worker is only there to answer a probe."""
    if tune_worker_variables().items() <= os.environ.items():
        with importing_libraries():
            import_module("gsp_tune.cluster.worker")
