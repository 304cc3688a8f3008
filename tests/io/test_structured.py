import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope.errors import InputError
from tilescope.io.structured import load_json, load_yaml

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**64), 2**64)
    | st.floats(allow_nan=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text("ab0 :-", max_size=4), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES, st.booleans())
def test_reads_what_pyyaml_writes(value, flow):
    assert load_yaml(yaml.safe_dump(value, default_flow_style=flow)) == value


def test_anchors_and_merges_work_and_maps_know_their_line():
    found = load_yaml("base: &b {a: 1, b: 0x10}\n\nmore:\n  <<: *b\n  a: 2\n")
    assert found["more"] == {"a": 2, "b": 16}
    assert found["more"].line == 4


def test_tags_run_nothing():
    assert load_yaml("!!python/object/apply:os.getcwd []") == []


def test_an_alias_bomb_is_refused():
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))]
    with pytest.raises(InputError, match="aliases that expand to more than the 1,000,000"):
        load_yaml("\n".join(lines))


@pytest.mark.parametrize("load", [load_yaml, load_json])
@pytest.mark.parametrize("depth", [70, 100_000])
def test_deep_nesting_is_refused(load, depth):
    with pytest.raises(InputError, match="64 levels"):
        load("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a [*a]", "no finished anchor"),
        ("a: 1\nb: {c: [1,", "line [23].*half-written"),
        ("a: 1\na: 2", "'a' twice"),
        ("{[1]: 2}", "where a key should be"),
        ("a: \0", "characters"),
        ("```yaml\na: 1\n```\n", "line 1.*Remove the ``` lines"),
        ("a:\n\tb: 1\nc: 2\n", "line 2.*indented with tabs"),
        ("a:\n  b: 1\n\xa0\xa0c:\xa02\nd: 3\n", "no-break spaces"),
    ],
)
def test_bad_yaml_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        load_yaml(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, // why\n "b": 2}', "comment"),
        ('/* why */ {"a": 1}', "comment"),
        ('{"a": 1}\n# the end', "comment"),
        ('{"a": [1, 2,\n]}', "comma before"),
        ('{"a": 1,}', "comma before"),
        ('```json\n{"a": 1}\n```', "```"),
        ('Here it is:\n```\n{"a": 1}\n```', "```"),
        ("{'a': 1}", "double quotes"),
        ('{"a": True}', "Python's words"),
        ('{"a": 1 "b": 2}', "Check the commas"),
    ],
)
def test_whole_json_with_a_slip_is_not_called_half_written(text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        load_json(text)
    assert "half-written" not in str(raised.value)


def test_json_cut_anywhere_is_called_half_written():
    text = '{"a": [1.5e-3, true, null], "url": "http://x # \\u00e9\\n", "b": {"c": -2}}'
    for end in range(len(text)):
        with pytest.raises(InputError, match="half-written"):
            load_json(text[:end])
