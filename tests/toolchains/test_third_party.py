"""The example in the docs, found as an installed package is: through its metadata."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
from support.in_process import tilescope, tilescope_json

from tilescope.runs import toolchains

PAGE = Path(__file__).parents[2] / "docs" / "adding-a-toolchain.md"


@pytest.fixture(autouse=True)
def _registry_found_afresh():
    toolchains.registered.cache_clear()
    yield
    toolchains.registered.cache_clear()


def test_the_documented_toolchain_works(tmp_path, monkeypatch):
    page = PAGE.read_text()
    toolchain, compiler = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    groups = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])["project"]["entry-points"]
    (tmp_path / "passes_toolchain.py").write_text(toolchain)
    (tmp_path / "passes.py").write_text(compiler)
    metadata = tmp_path / "passes-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: passes\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {to}\n" for group, named in groups.items() for name, to in named.items()
        )
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    command = ("--json", "--", sys.executable, "passes.py")
    _, before = tilescope_json("run", *command)
    _, after = tilescope_json("run", "--set", "PASSES_LEVEL=1", *command)
    assert (after["toolchain"], after["status"]) == ("passes", "passed")
    assert after["code_bytes"] < before["code_bytes"]
    _, table = tilescope_json("ops", after["folder"], "--json")
    assert {op["name"] for op in table["ops"] if op["duration_us"] > 0} == {"parse", "compile"}
    assert re.search(r"^-.*RAISE_VARARGS", tilescope("diff", 1, 2).stdout, re.MULTILINE)

    sizes = [before["code_bytes"], after["code_bytes"]]
    by_path = ("--json", "--", sys.executable, "./passes.py")
    _, short = tilescope_json("run", "--set", "LEVEL=1", *by_path)
    assert (short["toolchain"], short["code_bytes"]) == ("passes", sizes[1])
    assert tilescope_json("rerun", "last", "--set", "LEVEL=0", "--json")[1]["code_bytes"] == sizes[0]
    _, swept = tilescope_json("sweep", "--vary", "LEVEL=0,1", *by_path)
    assert [point["code_bytes"] for point in swept["points"]] == sizes
