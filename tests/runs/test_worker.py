"""However one task of the golden device's process is ended, the next one works."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import wait_for

from tilescope.errors import InputError
from tilescope.runs import Request, Worker, launch

MLP = Request(model="example:mlp")


@pytest.fixture
def worker():
    with Worker() as worker:
        yield worker


def begun(worker, request=MLP):
    job = launch(request, worker=worker)
    wait_for(lambda: job.pid or job.done)
    return job


def test_a_compile_works_after_each_way_of_ending_a_cold_one(worker):
    cancelled = begun(worker)
    cancelled.cancel()
    assert cancelled.result().status == "cancelled"
    assert launch(MLP.replace(timeout_s=0.01), worker=worker).result().status == "timeout"
    superseded = begun(worker)
    superseded.cancel(keep_worker=True)
    assert superseded.result().status == "cancelled"
    closed = begun(worker)
    worker.close()
    assert closed.result().status == "cancelled"

    assert launch(MLP, worker=worker).result().status == "passed"
    assert not any(psutil.pid_exists(job.pid) for job in (cancelled, closed))


def test_a_job_that_waits_for_its_turn_can_be_cancelled(worker):
    with worker.turn:
        job = launch(MLP, worker=worker)
        job.cancel()
        assert job.wait(60)
    assert (job.run.status, job.pid, worker.pid) == ("cancelled", None, None)


def test_cancel_does_not_wait_for_a_frozen_worker(worker):
    first = launch(MLP, worker=worker)
    first.result()
    os.kill(first.pid, signal.SIGSTOP)
    job = launch(MLP, worker=worker)
    wait_for(worker.turn.locked)
    job.cancel()
    assert (job.result().status, job.pid) == ("cancelled", None)
    assert not psutil.pid_exists(first.pid)


def test_tensors_say_when_the_worker_is_closed_and_work_afterwards(worker):
    run = launch(MLP).result()
    op = run.ops.name.iloc[-1]
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(worker.tensors, run, op)
        wait_for(lambda: worker.pid)
        worker.close()
        with pytest.raises(InputError, match="was closed"):
            asked.result()
    tensors = worker.tensors(run, op)
    assert tensors.device.shape == tensors.reference.shape
