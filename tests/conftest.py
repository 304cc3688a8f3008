import os
from pathlib import Path

import pytest
from support import lacking

# As in the golden device's own process: BLAS's idle threads spin, and would slow the other test worker.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["support.browser"]


def pytest_make_parametrize_id(val, argname):
    """Keep the contents of files out of test names. Workers must agree on them, and gzip stamps the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def corpus():
    """The folder of other people's real files, which the project may read but not hold."""
    folder = Path(os.environ.get("TILESCOPE_CORPUS", Path(__file__).parents[2] / "shared"))
    if not (folder / "pybuda").is_dir():
        lacking("The corpus of real files was not found. Point TILESCOPE_CORPUS at it.")
    return folder


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a run store of its own."""
    monkeypatch.setenv("TILESCOPE_HOME", str(tmp_path / "store"))
    return tmp_path / "store"
