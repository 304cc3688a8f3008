import pytest

from tilescope.readers.tracebacks import last_raised

FATAL = "TT_FATAL @ matmul_op.cpp:12: a == b"
PYTHON = 'Traceback (most recent call last):\n  File "a.py", line 1\n    add()\n'


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (
            f"{PYTHON}KeyError: 1\n\nDuring handling:\n\n{PYTHON}OSError: no card\nclosing\n",
            "OSError: no card",
        ),
        (
            f"{PYTHON}RuntimeError: {FATAL}\ninfo:\nWidths differ\nbacktrace:\n --- f()\n",
            f"RuntimeError: {FATAL} - Widths differ",
        ),
        (
            f"> f()\n\x1b[31mE       RuntimeError: {FATAL}\x1b[0m\nE       info:\nE       Widths differ\n",
            f"RuntimeError: {FATAL} - Widths differ",
        ),
        (f"terminate called after throwing\n  what():  {FATAL}\n", FATAL),
        ("Error: only words\n", "None"),
        (PYTHON, "None"),
    ],
)
def test_the_last_exception_is_found_with_its_reason(tmp_path, output, said):
    (tmp_path / "log").write_text(output)
    assert str(last_raised(tmp_path / "log")) == said
