import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def test_each_minimum_version_is_the_one_that_is_tested():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = map(
        Requirement, [*project["dependencies"], *extras["dace"], *extras["dask"], *extras["torch"]]
    )
    minimums = {
        canonicalize_name(each.name): [limit.version for limit in each.specifier if limit.operator == ">="]
        for each in declared
    }
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = (Requirement(line) for line in lines if line and not line.startswith("#"))
    pins = {canonicalize_name(each.name): [limit.version for limit in each.specifier] for each in pinned}
    assert minimums == {name: pins[name] for name in minimums}
