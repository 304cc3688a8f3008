"""What a command says while it waits, when its output goes to a file."""

import io

from tilescope.cli import common
from tilescope.runs.adapter import Progress
from tilescope.terminal import Terminal


class StagedJob:
    def __init__(self, *stages):
        self._stages = iter(stages)

    def wait(self, timeout_s):
        self.progress = Progress(next(self._stages, ""))
        return not self.progress.stage

    def result(self):
        return None


def test_a_file_gets_each_step_of_an_export_once_and_no_other_stage(monkeypatch):
    monkeypatch.setattr(common, "err", Terminal(file=io.StringIO(), force_terminal=False))
    loading, tracing = "Exporting: loading the model", "Exporting: tracing it"

    common.follow(StagedJob("init_compile", loading, loading, tracing, "balancer_pass"))

    assert common.err.file.getvalue().split("\n")[:3] == [loading, tracing, ""]
