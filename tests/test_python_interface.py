"""The declared Python interface is described in full. test_docs.py checks that its page is current."""

import runpy
import subprocess
import sys
from pathlib import Path

import tilescope
from tilescope import numerics, plugin

GENERATOR = runpy.run_path(Path(__file__).parents[1] / "docs" / "generate_python.py")


def test_every_public_argument_is_described():
    found = {name: GENERATOR["faults"](function) for name, function in GENERATOR["calls"]()}
    assert {name: faults for name, faults in found.items() if faults} == {}


def test_an_argument_that_is_left_out_or_made_up_is_noticed():
    def function(told, first, second, forgotten):
        """Uses `told`. The word forgotten is not in backticks.

        Args:
            first, second: Two at once.
            dropped: It is gone.
        """

    assert GENERATOR["faults"](function) == ["forgotten is not described", "dropped is no argument"]


def test_every_declared_name_is_on_the_page():
    listed = {name.partition(":")[2] for names in GENERATOR["SECTIONS"].values() for name in names}
    declared = {*tilescope.__all__, *plugin.__all__, *numerics.__all__}
    assert declared - listed == {"InputError", "SetupError", "TilescopeError"}


def test_the_page_describes_the_types_that_it_names_and_the_calls_that_other_pages_teach():
    headings = {line.lstrip("# ") for line in GENERATOR["page"]().splitlines() if line.startswith("###")}
    assert {"Job", "MainProblem", "Worker", "Target", "Basis", "Job.result", "Job.wait"} <= headings
    assert {"Workbench.outgoing", "Store.label", "Store.delete", "Store.summaries"} <= headings


def test_a_plug_in_loads_pandas_only_when_it_asks_for_a_report():
    script = """
import sys
from tilescope.plugin import Adapter, Catalogue, Toolchain
assert "pandas" not in sys.modules
from tilescope.plugin import *
import tilescope
assert Report is tilescope.Report
"""
    subprocess.run([sys.executable, "-c", script], check=True)
