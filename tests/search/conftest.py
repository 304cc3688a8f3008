import pytest
from support.searching import warm_bench


@pytest.fixture
def bench():
    return warm_bench("example:mlp")
