import ast
import textwrap

import pytest

from tilescope.shadow.later_reads import read_later

CASES = {
    "read by a later line": ("fail()\nuse(x)", "yes"),
    "read only before": ("use(x)\nfail()", None),
    "only deallocated": ("fail()\nttnn.deallocate(x)\nx.deallocate(True)", None),
    "only assigned": ("fail()\nx = 1", None),
    "added to": ("fail()\nx += 1", "yes"),
    "waiting in the running statement": ("y = (x +\n fail())", "unknown"),
    "read earlier in the loop": ("for _ in range(2):\n use(x)\n fail()", "unknown"),
    "read by a closure": ("f = lambda: x\nfail()\nf()", "unknown"),
    "only the name of a parameter": ("fail()\ndef g(x):\n return x", None),
    "read by a default": ("fail()\ndef g(x=x):\n return x", "unknown"),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("function", ["<module>", "main"])
def test_whether_a_name_is_read_after_the_failing_line(body, expected, function):
    source = body if function == "<module>" else f"def main():\n{textwrap.indent(body, '  ')}\nuse(x)"
    line = source[: source.index("fail()")].count("\n") + 1
    assert read_later(ast.parse(source), function, line).get("x") == expected


def test_nothing_is_claimed_of_code_that_reads_names_by_their_text():
    assert read_later(ast.parse("fail()\nsave(globals())"), "<module>", 1) is None
