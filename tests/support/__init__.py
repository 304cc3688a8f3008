import json
import os
import subprocess
import sys
import time

import pytest


def lacking(reason):
    """Skip for want of something outside the project. CI installs everything, so there it is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tilescope(*arguments, **options):
    """Run the command line as a user does."""
    command = [sys.executable, "-m", "tilescope", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback (most recent call last)" not in done.stderr or "run" in arguments, done.stderr
    return done


def tilescope_json(*arguments, **options):
    """The exit status and the parsed result of a command given `--json`."""
    done = tilescope(*arguments, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
