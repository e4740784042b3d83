"""A model's entry point. It lies in the model's `code/`, beside an archive of gsp-tune's source.

As loose files, the source would cost a request for each module, on every upload and download.
"""

import atexit
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

ARCHIVE = "gsp_tune.zip"


def _load_pyfunc(data_path: str) -> Any:
    if "gsp_tune" not in sys.modules:
        folder = tempfile.mkdtemp(prefix="gsp-tune-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        shutil.unpack_archive(Path(__file__).with_name(ARCHIVE), folder)
        sys.path.insert(0, folder)
    from gsp_tune.tracking import pyfunc

    return pyfunc._load_pyfunc(data_path)
