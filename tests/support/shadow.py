"""Runs a TT-NN program under the shadow runtime, on the real wheel, and reads the journals that it leaves."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.ttnn import ttnn_with_torch
from tilescope.shadow.settings import ShadowSettings, hook_environment
from tilescope.ttnn_env import programs


@dataclass
class Finished:
    status: int
    output: str
    folder: Path
    records: list

    def of_kind(self, kind, test=None):
        """The records of one kind, in the whole run or in the test of this name."""
        return [each for each in self.records if each["kind"] == kind and test in (None, each["test"])]

    def ops(self, test=None, op=None):
        """Each op record together with its form."""
        return [each for each in self.of_kind("op", test) if op in (None, each["op"])]


def read_journals(folder):
    records = []
    for path in sorted(Path(folder).glob("ttnn-*.jsonl")):
        test, forms = None, {}
        for record in map(json.loads, path.read_text().splitlines()):
            if record["kind"] == "test":
                test = record["name"] and record["name"].rpartition("::")[2]
            elif record["kind"] == "form":
                forms[record["form"]] = record
            records.append({**forms.get(record.get("form"), {}), **record, "test": test})
    return records


def run_program(arguments, folder, cluster="wormhole_b0", variables=None, **settings):
    """Run `python ARGUMENTS` in `folder`. The keywords are those of `ShadowSettings`."""
    installation, output = ttnn_with_torch(), Path(folder) / "files"
    with programs.environment(installation, cluster) as environment:
        scratch = Path(environment["TT_METAL_CACHE"]).parent
        environment = {**environment, "OMP_NUM_THREADS": "1", **(variables or {})}
        environment.pop("PYTEST_CURRENT_TEST", None)
        settings.setdefault("libraries", (str(_lent_llvmlite(scratch)),))
        done = subprocess.run(
            [installation.python, *map(str, arguments)],
            env=hook_environment(ShadowSettings(str(output), **settings), environment, scratch),
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
    return Finished(done.returncode, done.stdout, output, read_journals(output))


def _lent_llvmlite(scratch):
    import llvmlite

    folder = scratch / "lent-for-tests"
    folder.mkdir()
    (folder / "llvmlite").symlink_to(Path(llvmlite.__file__).parent)
    return folder
