"""Ray's environment variables. Its threads crash if one is added while they read them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # Under `uv run`, Ray would upload the working directory to every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    # The dispatcher limits how many are pending, because only it follows the cluster's size.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "RAY_AIR_NEW_OUTPUT": "0",
}
# NumPy, scikit-learn and threadpoolctl add these on import, which may come after Ray's start.
ADDED_BY_IMPORTS = {
    "OPENBLAS_MAIN_FREE": "1",
    "GOTOBLAS_MAIN_FREE": "1",
    "KMP_DUPLICATE_LIB_OK": "True",
    "KMP_INIT_AT_FORK": "FALSE",
}
PRIVATE_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Ray would start a plain worker for each core and wait for them, and Tune can use none of them.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # By default Ray ends an idle worker as soon as Tune reserves the cores, just before its use.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
}


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set `values` for the block. Unlike `mock.patch.dict`, it ends without adding any."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
