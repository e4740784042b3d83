"""When an MLflow model may take text for a path: only on proof that no request brought it.

The proof rests on nothing private to MLflow, and so holds under any server that runs the model.
"""

import inspect
import sys
import traceback
from pathlib import Path
from typing import Any

from gsp_tune.config.datasets import sources_in
from gsp_tune.config.own_imports import LIBRARY_FOLDERS

LIBRARIES = {"mlflow", *sys.stdlib_module_names}


def may_name_a_path(dataset: Any) -> bool:
    """Whether it has text where a dataset has files. No request decodes to a `pathlib.Path`."""
    if isinstance(dataset, dict):
        return may_name_a_path(sources_in(dataset))
    if isinstance(dataset, list | tuple):
        return any(map(may_name_a_path, dataset))
    return isinstance(dataset, str | bytes)


def is_called_by_the_user() -> bool:
    """Whether MLflow's `predict` was called from a script or notebook, and not from a library.

    A server is a library, and so is the pool of threads to which it may hand a request.
    """
    from mlflow.pyfunc import PyFuncModel

    predict = inspect.unwrap(PyFuncModel.predict).__code__
    stack = traceback.walk_stack(inspect.currentframe())
    callers = [frame.f_back for frame, _ in stack if frame.f_code is predict]
    # The outermost call counts, since a served model of the user's may wrap this one.
    if not callers or (caller := callers[-1]) is None:
        return False
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    is_installed = not LIBRARY_FOLDERS.isdisjoint(Path(caller.f_code.co_filename).parts)
    return package not in LIBRARIES and not is_installed
