import contextlib
import json

import pytest
from support import tilescope_json
from support.ttnn import real_ttnn, use_empty_cache
from typer.testing import CliRunner

from tilescope import cli, constraints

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


@pytest.fixture
def run(monkeypatch):
    """The command in this process, on the children that other tests have started."""
    monkeypatch.setattr(constraints, "Ttnn", lambda **_: contextlib.nullcontext(real_ttnn()))
    return lambda *arguments: CliRunner().invoke(cli.build(), list(map(str, arguments)))


def test_an_illegal_op_is_a_finding_with_a_remedy(saved, run):
    done = run("constraints", saved([UNTILED]), "--nearest", "--snippet")
    assert done.exit_code == 1
    for text in ("must be tilized", "inputs[0].layout: row_major → tile", "x = ttnn.matmul(x, weight)"):
        assert text in done.stdout


def test_explore_and_chains(saved, run):
    done = run("constraints", saved(RELU), "--explore", "--json")
    sizes = [choice["l1_bytes"] for choice in json.loads(done.stdout)["explorations"][0]["legal"]]
    assert (done.exit_code, sizes[0]) == (0, 2 * 2048) and sizes == sorted(sizes)
    done = run("constraints", saved({"input": {"shape": [32, 64]}, "ops": [{"op": "relu"}] * 2}))
    assert (done.exit_code, done.stdout.count(" sharded ")) == (0, 2)


def test_setup_tries_the_users_own_ttnn(saved, run):
    done = run("setup", "ttnn", "--json")
    assert (done.exit_code, json.loads(done.stdout)["version"]) == (0, "0.81.1")
