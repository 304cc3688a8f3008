import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope.errors import InputError
from tilescope.knobs import (
    Settings,
    combine,
    parse_shell,
    read_knobs_file,
    to_shell,
    ttmetal,
    write_knobs_file,
)
from tilescope.knobs.shell import knobs_file_text

BOTH = {"A": "1", "B": "x y"}


@pytest.mark.parametrize(
    "text",
    [
        "A=1 B='x y'",
        'export A=1; export B="x y" # why',
        "export A=1 && B=x\\ y",
        "#!/bin/bash\r\n\r\n  A=1\r\n  export A\r\ndeclare -x B='x y'\r\n",
        "\ufeffenv A=1 \\ \n  B='x y'",
        "export\u00a0A=\u201c1\u201d B=\u2018x y\u2019",
        "```sh\n(venv) me@box:~/src$ export A=1\n$ export B='x y'\n```",
        "A = 1\nB= 'x y'  # why",
        'setenv A 1\n$env:B = "x y"',
        "%env A=1\nENV B='x y'",
        "os.environ['A'] = str(1)  # why\n    os.environ.setdefault(\u201cB\u201d, \u201cx y\u201d)",
        'os.environ.update({\n  "A": f"{1*1}",\n  "B": "x y",\n})',
    ],
)
def test_the_ways_people_keep_knobs_all_read_alike(text):
    assert parse_shell(text) == (BOTH, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("unset -v A B", {"A": None, "B": None}),
        ("env -u A --unset=B", {"A": None, "B": None}),
        ("del os.environ['A']\nos.environ.pop('B', None)", {"A": None, "B": None}),
        ("A=\nB=''\nC= D=", dict.fromkeys("ABCD", "")),
        ("A=a#b B='$HOME' C=\"\\$x\" D=a,b(c)", {"A": "a#b", "B": "$HOME", "C": "$x", "D": "a,b(c)"}),
        ("A='one\nB=two'", {"A": "one\nB=two"}),
        ('A={"key": true}\nos.environ["B"] = "1"', {"A": '{"key": true}', "B": "1"}),
        ("A={1:2} B={3:4}", {"A": "{1:2}", "B": "{3:4}"}),
        ("# A=1\n#export B=2\n# it's off", {}),
    ],
)
def test_unsetting_and_awkward_values(text, expected):
    assert parse_shell(text) == (expected, [])


def test_nothing_is_run_or_expanded_and_each_skip_has_its_line(tmp_path):
    trace = tmp_path / "ran"
    lines = [
        f"A=$(touch {trace})",
        f'B="`touch {trace}`"',
        "C=${HOME}/x",
        "D=~/x",
        f"os.environ['E'] = open('{trace}', 'w').name",
        "python demo.py F=1",
        "export G",
        'H="never closed',
        "I=1",
    ]
    knobs, warnings = parse_shell("\n".join(lines))
    assert knobs == {"I": "1"} and not trace.exists()
    assert [warning.split(": skipped")[0] for warning in warnings] == [f"line {n}" for n in range(1, 9)]


def test_a_here_document_sets_nothing():
    assert parse_shell("cat > x <<'END'\nA=1\nEND\nB=2").settings == {"B": "2"}


def test_conditions_and_repeats_are_pointed_out():
    knobs, warnings = parse_shell("A=1\nif [ -d x ]; then\n  A=2\nfi\nB=1")
    assert knobs == {"A": "2", "B": "1"}
    assert warnings[1:] == [
        "line 3: A replaces the value from line 1.",
        "line 3: A is inside a condition, loop or function, and is taken as if that ran.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "knobs.env"
    path.write_bytes("A=1\r\nB=\u201cx y\u201d\r\n".encode(encoding))
    assert read_knobs_file(path) == (BOTH, [])


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"\x7fELF\0\0", "not a text file"),
        (b"name,value\nA,1\n", "sets no knob"),
        (b"# Tilescope knobs, format 2\nA=1\n", "Upgrade Tilescope"),
        (b"A=1\n" * 10**5, "larger than"),
        (None, "cannot be read"),
    ],
    ids=["binary", "unrelated", "newer", "huge", "missing"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, advice):
    if content:
        (tmp_path / "bad.env").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.env: .*{advice}"):
        read_knobs_file(tmp_path / "bad.env")


def test_a_written_file_has_a_version_and_folds_nested_keys_for_a_shell(tmp_path):
    catalogues, path = [ttmetal.catalogue()], tmp_path / "knobs.env"
    knobs = Settings({"TT_METAL_WATCHER": None, "TTNN_CONFIG_OVERRIDES.enable_logging": "true"})
    write_knobs_file(path, knobs, catalogues)
    assert path.read_text().splitlines() == [
        "# Tilescope knobs, format 1",
        "unset TT_METAL_WATCHER",
        """export TTNN_CONFIG_OVERRIDES='{"enable_logging": true}'""",
    ]
    assert combine({}, read_knobs_file(path).settings, catalogues) == knobs


SYNTAX = [*"'\"`$\\!#;&|(){}~=: \n\r\t\u201c\u2019\ufeff", "$(", "<<E", "os.environ[", "export ", "A=", "$'"]
TEXTS = st.lists(
    st.sampled_from(SYNTAX) | st.characters(codec="utf-8", exclude_characters="\0"), max_size=12
).map("".join)
NAMES = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,5}(\.[a-z-]{1,4})?", fullmatch=True)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(NAMES, st.none() | TEXTS, max_size=4))
def test_any_settings_survive_a_knobs_file_in_order(knobs):
    parsed = parse_shell(knobs_file_text(knobs))
    assert (list(parsed.settings.items()), parsed.warnings) == (list(knobs.items()), [])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(TEXTS, min_size=8, max_size=8))
def test_bash_reads_from_the_copied_lines_exactly_what_was_set(texts):
    knobs = {f"K{index}": text for index, text in enumerate(texts)}
    script = to_shell({**knobs, "GONE": None, "NESTED.key": texts[0]}) + "env -0"
    done = subprocess.run(["bash", "-c", script], env={"GONE": "1"}, capture_output=True, check=True)
    seen = dict(
        item.split("=", 1) for item in done.stdout.decode().split("\0") if item.startswith(("K", "G"))
    )
    assert (seen, done.stderr) == (knobs, b"")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(TEXTS, max_size=5).map("".join))
def test_whatever_is_read_from_mangled_text_can_be_written_again(text):
    knobs = parse_shell(text).settings
    assert parse_shell(knobs.to_shell()) == (knobs, [])
