import pytest

from tilescope.knobs import parse_shell

DEMO = '''\
"""Run as: USAGE=1 python demo.py"""
import os
BATCH=4

def run(variant):
    tokens = tokenizer(
        text,
        max_length=128,
        PADDING=True,
    )
    os.environ["A"] = f"{8 * 8 * 1024}"
    os.environ.setdefault("A", "1")
    # os.environ["B"] = "1"
    table["C"] = "1"
    table.update({"D": "1"})

if __name__ == "__main__":
    run("base")
'''


@pytest.mark.parametrize("text", [DEMO, f"```python\n{DEMO}```\n", DEMO.replace("\n", "\r\n")])
def test_only_what_a_script_puts_in_the_environment_is_a_setting(text):
    assert parse_shell(text) == ({"A": "65536"}, [])


def test_branches_are_not_merged():
    text = """
    if big:
        os.environ["A"] = "1"
    elif small:
        os.environ["B"] = "2"
    else:
        os.environ["A"] = "3"
    """

    settings, warnings = parse_shell(text)

    assert settings == {"A": "1"}
    assert warnings[0] == "line 3: A is inside the branch `if big`, and is taken as if that ran."
    assert [warning[:15] for warning in sorted(warnings[1:])] == ["line 5: skipped", "line 7: skipped"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("def a():\n os.environ['A'] = '1'\ndef b():\n os.environ['B'] = '1'", "one of several functions"),
        ("import os\nos.environ['A'] = size()", "only running it would tell"),
        ("import os\ncompiler_cfg.amp_level = 1", "`compiler_cfg` is not read"),
        ("import os\nprint(a=1)", "sets nothing"),
    ],
)
def test_what_cannot_be_known_is_said(text, said):
    assert said in parse_shell(text).warnings[0]


def test_a_piece_that_does_not_parse_still_gives_no_keyword_argument():
    settings, warnings = parse_shell("    amp_level=2,\n)\nif big:\n    os.environ['A'] = '1'\nelse:")

    assert settings == {"A": "1"}
    assert any("inside a condition" in warning for warning in warnings)
