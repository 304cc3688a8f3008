"""The command line without the start of a new Python, which costs more than most commands do."""

import contextlib
import io
import json
import sys
from subprocess import CompletedProcess
from unittest import mock

from tilescope import cli


def tilescope(*arguments, input="", cwd="."):
    words = ["tilescope", *map(str, arguments)]
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", words),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(input.encode()))),
        mock.patch("signal.signal"),
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as end:
            status = end.code or 0
    return CompletedProcess(words, status, out.getvalue(), err.getvalue())


def tilescope_json(*arguments, **options):
    """The exit status and the parsed result of a command given `--json`."""
    done = tilescope(*arguments, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
