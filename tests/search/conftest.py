import pytest

import tilescope as ts
from tilescope.runs import Worker


@pytest.fixture(scope="session")
def warm():
    with Worker() as worker:
        yield worker


@pytest.fixture
def bench(warm):
    """On example:mlp. The tests share one golden device, since starting it costs more than a search."""
    bench = ts.Workbench("example:mlp")
    bench.worker = warm
    return bench
