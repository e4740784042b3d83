from pathlib import Path

import numpy as np
import pytest

from gsp_tune import storage
from gsp_tune.errors import CorruptFileError, GspTuneError
from gsp_tune.storage import Bundle, replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    Path("f").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(Path("f")) as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("f", "old")]


def test_a_bundle_keeps_arrays_whatever_their_layout():
    arrays = {
        "turned": np.arange(6.0).reshape(2, 3).T,
        "empty": np.zeros((0, 2)),
        "scalar": np.array(3),
    }
    Bundle("model", arrays, {"λ": 1}).write(Path("b"))
    read = Bundle.read(Path("b"), "model")
    assert read.meta == {"λ": 1} and all(np.array_equal(read.arrays[k], arrays[k]) for k in arrays)
    with pytest.raises(CorruptFileError, match="not a gsp-tune encoder file"):
        Bundle.read(Path("b"), "encoder")


def test_a_file_from_a_newer_release_is_refused_and_not_rebuilt(monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(storage.FORMAT_VERSIONS, "model", 99)
        Bundle("model", {}, {}).write(Path("b"))
    with pytest.raises(GspTuneError, match="newer gsp-tune"):
        Bundle.cached(Path("b"), "model")
