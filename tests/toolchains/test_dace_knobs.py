import pytest
import yaml

from tilescope.errors import InputError
from tilescope.knobs import Settings, check, risky_settings
from tilescope.toolchains.dace import knobs as dace


def leaf(kind, default, **more):
    return {"type": kind, "title": "Title", "description": "Some\n help.", "default": default, **more}


def group(title, **children):
    return {"type": "dict", "title": title, "required": children}


@pytest.fixture
def schema(tmp_path):
    cpu = group("CPU", args=leaf("str", "-O3", default_Windows="/O2"))
    tree = group(
        "General",
        compiler=group("Compiler", cpu=cpu, use_cache=leaf("bool", False)),
        optimizer=group("Optimizer", symbolic_positive=leaf("bool", True)),
        treps=leaf("int", 100),
        profiling=leaf("bool", False),
        debugprint=leaf("bool", False),
    )
    (tmp_path / "schema.yml").write_text(yaml.safe_dump(tree))
    return tmp_path / "schema.yml"


def test_knobs_follow_the_schema(schema):
    knobs = dace.catalogue(schema, "2.0", "Linux")
    args = knobs["DACE_compiler_cpu_args"]
    assert (args.group, args.default) == ("Compiler / CPU", "-O3")
    assert args.help == "Some help. Its key is compiler.cpu.args."
    assert dace.catalogue(schema, "2.0", "Windows")[args.name].default == "/O2"
    assert (knobs["DACE_treps"].type, knobs["DACE_treps"].group) == ("int", "General")
    assert knobs["DACE_optimizer_symbolic_positive"].off == "0"
    assert [risk.name for risk in risky_settings({args.name: "-O2", "DACE_treps": "3"}, [knobs])] == [
        args.name
    ]


def test_a_config_file_is_saved_typed_and_loads_again(schema):
    (file,) = dace.catalogue(schema, "2.0").config_files
    settings = {"DACE_compiler_cpu_args": "-O1 -g", "DACE_compiler_use_cache": "1", "DACE_treps": "5"}
    text = file.write(Settings({**settings, "OMP_NUM_THREADS": "1", "DACE_profiling": None}))
    assert yaml.safe_load(text) == {"compiler": {"cpu": {"args": "-O1 -g"}, "use_cache": True}, "treps": 5}
    assert "left out: OMP_NUM_THREADS" in text
    assert dict(file.read(text)) == settings


@pytest.mark.parametrize("text", ["just words", "treps: [", "a b: 1"])
def test_a_bad_config_file_is_refused(text):
    with pytest.raises(InputError):
        dace.config_values(text)


@pytest.mark.parametrize(
    ("version", "name", "text", "said"),
    [
        ("2.0", "DACE_compiler_use_cache", "1", "changed knobs do nothing"),
        ("2.0", "DACE_profiling", "yes", "repeats each call"),
        ("2.0", "DACE_profiling", "2", "means off"),
        ("2.0", "DACE_CONFIG", "my.conf", "in place of DACE_CONFIG"),
        ("2.0", "DACE_compiler_cpu_args", "-O3\u00a0-g", "Write DACE_compiler_cpu_args='-O3 -g'"),
        ("2.0", "DACE_TREPS", "5", "Did you mean DACE_treps?"),
        ("2.0", "DACE_treps", "abc", "whole number"),
        ("2.0", "DACE_debugprint", "verbose", "as plain on"),
        ("1.0.2", "DACE_optimizer_symbolic_positive", "0", "any text"),
    ],
)
def test_traps(schema, version, name, text, said):
    (problem,) = check({name: text}, [dace.catalogue(schema, version)])
    assert said in problem.message
