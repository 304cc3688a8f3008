"""Messages name an option as their reader knows it, and nothing printed can control the terminal."""

import ast
import io
import re
from pathlib import Path

import pytest
import typer.main
from rich.table import Table
from rich.text import Text
from support.in_process import tilescope

import tilescope as ts
from tilescope import cli
from tilescope.terminal import FLAGS, Terminal, with_controls, with_flags

PACKAGE = Path(ts.__file__).parent
# Only `tilescope serve` reaches the errors of views/hosts/server.py.
TERMINAL_ONLY = ("cli/", "terminal.py", "views/hosts/server.py")


def flags_of(command):
    own = {name for each in command.params for name in each.opts if name.startswith("--")}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def texts(path):
    """Each string of a module with its line, but for docstrings. An f-string's fields are left out."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    skipped.update(part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values)
    for node in (node for node in nodes if node not in skipped):
        if isinstance(node, ast.JoinedStr):
            yield node.lineno, "".join(p.value if isinstance(p, ast.Constant) else "X" for p in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.lineno, node.value


def sentences():
    """What is said outside the command line, less the whole commands that it quotes."""
    for path in sorted(PACKAGE.rglob("*.py")):
        name = str(path.relative_to(PACKAGE))
        for line, text in () if name.startswith(TERMINAL_ONLY) else texts(path):
            if " " in text:
                yield f"{name}:{line}", re.sub(r"`[a-z][^`]*`", "", text)


def test_no_message_outside_the_command_line_names_a_flag():
    flags = flags_of(typer.main.get_command(cli.build())) - {"--version"}
    assert set(FLAGS.values()) <= flags
    named = [(place, flag) for place, text in sentences() for flag in re.findall(r"--[\w-]+", text)]
    assert [each for each in named if each[1] in flags] == [], "Use a spelling of tilescope.terminal.FLAGS."


def test_every_option_that_a_message_names_has_a_flag():
    assert [place for place, text in sentences() if re.search(r" \(\w+=\)", with_flags(text))] == []


def test_every_control_that_a_message_names_is_in_the_app():
    shown = [text for path in (PACKAGE / "views").rglob("*.py") for _, text in texts(path)]
    controls = [found[1] for name in FLAGS if (found := re.match(r"(?!Paste)([A-Z].*) \(", name))]
    assert [name for name in controls if not any(text.startswith(name) for text in shown)] == []


def test_one_error_names_the_flag_in_a_terminal_and_the_argument_in_python():
    done = tilescope("compile", "example:mlp", "--shape", "nope=1x2")
    assert (done.returncode, "--shape names nope, which" in done.stderr) == (2, True)
    with pytest.raises(ts.InputError, match=r"^Shapes \(shapes=\) names nope"):
        ts.Workbench("example:mlp", shapes={"nope": (1, 2)}).run()


@pytest.mark.parametrize("wrap", [str, lambda text: Text.assemble((text, "bold"))])
def test_a_console_changes_plain_and_styled_text_wherever_it_is(wrap):
    console = Terminal(file=io.StringIO(), width=70)
    table = Table.grid()
    table.add_row(wrap("Give Shapes (shapes=): x=1 \x1b]0;title"))
    console.print(table, wrap("a\x9b2J\u202e, or Inputs (inputs=)"))
    lines = console.file.getvalue().splitlines()
    assert [line.strip() for line in lines] == [
        r"Give --shape x=1 \x1b]0;title",
        r"a\x9b2J\u202e, or --inputs",
    ]


def test_commands_print_only_through_the_terminal_module():
    direct = re.compile(r"(?<![.\w])(print|Console|typer\.echo)\(")
    assert [path.name for path in (PACKAGE / "cli").glob("*.py") if direct.search(path.read_text())] == []


def test_the_app_names_an_option_by_its_control_alone():
    said = "Use Compile (compile=), or Shapes (shapes=): x=1x2, in f (a=)."

    assert with_controls(said) == "Use Compile, or Shapes: x=1x2, in f (a=)."
