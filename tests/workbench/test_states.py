"""Whatever is done to a workbench, in any order, it goes on working and shows what was asked for last."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import wait_for

import tilescope as ts

LOG = "example:wormhole-hang"
light = st.sampled_from([None, 1, 2])


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.bench = ts.Workbench("example:mlp", home=Path(self.folder.name))
        self.jobs = []
        self.opened_last = None
        """What the user put on show after the last start."""

    @rule(level=light)
    def start_or_supersede(self, level):
        self.jobs.append(self.bench.start(PYBUDA_AMP_LIGHT=level))
        self.opened_last = None

    @rule(first=light, second=light)
    def toggle_twice_under_run_on_change(self, first, second):
        self.bench.run_on_change = True
        for level in (first, second):
            self.bench.set(PYBUDA_AMP_LIGHT=level)
        self.bench.run_on_change, self.opened_last = False, None

    @rule()
    def cancel(self):
        self.bench.cancel()

    @rule()
    def start_with_a_time_limit(self):
        self.bench.timeout_s = 0.01
        self.start_or_supersede(None)
        self.bench.timeout_s = None

    @rule()
    def open_a_file(self):
        self.bench.open(LOG)
        self.opened_last = self.bench.subject

    @rule(place=st.integers(0, 5))
    def show_an_older_run(self, place):
        if ended := [run for run in self.bench.runs if run.status != "running"]:
            self.opened_last = ended[place % len(ended)]
            self.bench.show_run(self.opened_last)

    @rule()
    def close(self):
        self.bench.close()

    @invariant()
    def no_job_takes_the_screen_from_what_was_opened_since(self):
        assert self.opened_last in (None, self.bench.subject)

    @invariant()
    def nothing_has_failed(self):
        assert self.bench.error == ""

    def teardown(self):
        try:
            wait_for(lambda: self.bench.job is None and all(job.done for job in self.jobs))
            self.no_job_takes_the_screen_from_what_was_opened_since()
            run = self.bench.run(PYBUDA_AMP_LIGHT=None)
            assert (run.status, self.bench.current, self.bench.job) == ("passed", run, None)
            assert {each.status for each in self.bench.runs} <= {"passed", "mismatch", "cancelled", "timeout"}
        finally:
            self.bench.close()
            self.folder.cleanup()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_any_order_of_starts_cancels_time_limits_opens_and_closes():
    quick = settings(
        max_examples=8,
        stateful_step_count=12,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Session, settings=quick)
