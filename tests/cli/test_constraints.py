import json

import pytest
from support import tilescope, tilescope_json
from support.ttnn import use_empty_cache

from tilescope.constraints import MNIST_MLP

RELU = {"op": "relu", "inputs": [{"shape": [32, 32], "memory": "l1"}], "output_memory": "l1"}
UNTILED = {"op": "matmul", "inputs": [{"shape": [32, 32], "layout": "row_major"}, {"shape": [32, 32]}]}


@pytest.fixture
def saved(monkeypatch, tmp_path):
    use_empty_cache(monkeypatch, tmp_path)

    def save(content):
        (path := tmp_path / "queries.json").write_text(json.dumps(content))
        return path

    return save


def test_one_malformed_query_does_not_lose_the_rest(saved):
    status, result = tilescope_json("constraints", saved([UNTILED, {"op": "relu"}, RELU]), "--json")
    fields = ("legal", "cb_peak", "l1_peak", "output_bytes")
    assert [[answer[name] for name in fields] for answer in result["answers"]] == [
        [False, None, None, None],
        [None, None, None, None],
        [True, 8192, 2048, 2048],
    ]
    assert (status, result["answers"][1]["error"]) == (2, "inputs: missing.")
    assert any("unchecked" in note for note in result["notes"])


def test_an_illegal_op_is_a_finding_with_a_remedy(saved):
    done = tilescope("constraints", saved([UNTILED]), "--nearest", "--snippet")
    assert done.returncode == 1
    for text in ("must be tilized", "inputs[0].layout: row_major → tile", "x = ttnn.matmul(x, weight)"):
        assert text in done.stdout


def test_explore_and_chains(saved):
    status, result = tilescope_json("constraints", saved(RELU), "--explore", "--json")
    sizes = [choice["l1_bytes"] for choice in result["explorations"][0]["legal"]]
    assert (status, sizes[0]) == (0, 2 * 2048) and sizes == sorted(sizes)
    done = tilescope("constraints", saved(MNIST_MLP))
    assert (done.returncode, done.stdout.count(" sharded ")) == (0, 6)


def test_setup_tries_the_users_own_ttnn(saved):
    status, result = tilescope_json("setup", "ttnn", "--json")
    assert (status, result["version"]) == (0, "0.81.1")
