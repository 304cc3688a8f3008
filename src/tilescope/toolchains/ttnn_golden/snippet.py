"""What overrides changed in a run, as the TT-NN code that makes the same change."""

from __future__ import annotations

import ast
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilescope.readers.program.calls import ProgramCall, ProgramRun
from tilescope.readers.program.records import FormRecord

_CONFIG_FIELDS = {
    "fidelity": "math_fidelity",
    "approximate": "math_approx_mode",
    "fp32_dest": "fp32_dest_acc_en",
    "l1_accumulate": "packer_l1_acc",
}
_MAKERS = ("from_torch", "as_tensor")
_INDENT = "    "


@dataclass(frozen=True)
class CallEdit:
    """Keyword arguments for the call of `op` at a line, each with its value as code."""

    file: str | None
    line: int | None
    op: str | None
    keywords: Mapping[str, str]
    comment: str
    is_for_all: bool = True
    """Whether every call that passes through that line should get it."""
    by_hand: Sequence[str] = ()
    """What to change in configs that the call is given."""


def snippet(program: ProgramRun) -> str:
    """For each line to change, a comment and its new text. Without that text, the arguments to give."""
    by_line: dict[tuple[str | None, int | None], list[CallEdit]] = defaultdict(list)
    for edit in _edits(program):
        by_line[edit.file, edit.line].append(edit)
    pieces = []
    for (file, line), edits in by_line.items():
        place = program.place(file, line) or "Outside your files"
        comments = [_comment(f"{place}: {edit.comment}") for edit in edits]
        comments += [
            _comment(text) for text in dict.fromkeys(text for edit in edits for text in edit.by_hand)
        ]
        edits = [edit for edit in edits if edit.keywords]
        text = edits and _rewritten(program.sources.get(file or ""), edits)
        pieces.append("\n".join([*comments, *([text] if text else map(_as_arguments, edits))]))
    return "\n\n".join(pieces) + "\n" if pieces else "# No override changed this run.\n"


def _comment(text: str) -> str:
    return "# " + " ".join(text.split())


def _as_arguments(edit: CallEdit) -> str:
    which = (
        "that call" if edit.is_for_all else "only the calls that need it, since this line makes others too"
    )
    arguments = "\n".join(f"{name}={code}" for name, code in edit.keywords.items())
    return f"# Pass this to {which}:\n{arguments}"


def _edits(program: ProgramRun) -> Iterator[CallEdit]:
    at_line: dict[tuple[str | None, int | None, str], list[ProgramCall]] = defaultdict(list)
    weights: dict[tuple[str | None, int | None, str], list[ProgramCall]] = defaultdict(list)
    for call in program.calls:
        form = call.form
        at_line[form.file, form.line, call.short_op].append(call)
        if "weight_type" in form.overridden and form.weight and "conv_config" not in form.arguments:
            weights[form.weight.file, form.weight.line, form.weight.dtype].append(call)
    for (file, line, op), calls in at_line.items():
        forms = list({id(call.form): call.form for call in calls}.values())
        changed = {
            tuple(_keywords(form).items()): form for form in forms if _keywords(form) or _by_hand(form)
        }
        # What one call got by an override, another of the same line may have had anyway.
        is_for_all = len(changed) == 1 and len({_settings(form) for form in forms}) == 1
        for items, form in changed.items():
            alike = [each for each in forms if tuple(_keywords(each).items()) == items]
            comment = "; ".join(dict.fromkeys(filter(None, map(_changes, alike))))
            comment += "" if is_for_all else _through(program, alike)
            yield CallEdit(file, line, op, dict(items), comment, is_for_all, _by_hand(form))
    for (file, line, dtype), users in weights.items():
        made = {call for op in _MAKERS for call in at_line.get((file, line, op), ())}
        used = {maker for user in users for maker in _makers_of_weight(user)}
        places = ", ".join(dict.fromkeys(str(user.source) for user in users))
        is_for_all = bool(made) and made <= used
        comment = f"the weight of {places} becomes {dtype}"
        if not is_for_all:
            makers = sorted(made & used, key=lambda call: call.position)
            comment += _through(program, [call.form for call in makers])
        maker = next(iter(made)).short_op if made else None
        yield CallEdit(file, line, maker, {"dtype": f"ttnn.{dtype}"}, comment, is_for_all)


def _makers_of_weight(user: ProgramCall) -> Iterator[ProgramCall]:
    """The calls that its weight has passed through."""
    position = user.form.weight.input if user.form.weight else 0
    call = next(iter(user.producers[position : position + 1]), None)
    while call is not None:
        yield call
        call = next(iter(call.producers), None)


def _settings(form: FormRecord) -> tuple[Any, ...]:
    compute = [getattr(form.compute, name, None) for name in _CONFIG_FIELDS]
    return *compute, *(tensor.dtype for tensor in form.outputs if form.op.endswith(_MAKERS))


def _changes(form: FormRecord) -> str:
    """A matmul's weight is changed where it is made, by an edit of its own."""
    elsewhere = ["weight_type"] if form.weight and "conv_config" not in form.arguments else []
    changes = {name: each for name, each in form.overridden.items() if name not in elsewhere}
    return ", ".join(f"{name} {each.get('from')} -> {each.get('to')}" for name, each in changes.items())


def _through(program: ProgramRun, forms: Sequence[FormRecord]) -> str:
    callers = dict.fromkeys(str(program.place(*form.stack[1][:2])) for form in forms if form.stack[1:])
    return f", when called from {', '.join(callers)}" if callers else ""


def _by_hand(form: FormRecord) -> list[str]:
    texts = []
    if "weight_type" in form.overridden and "conv_config" in form.arguments and form.weight:
        texts.append(f"In its Conv2dConfig, set weights_dtype=ttnn.{form.weight.dtype}.")
    config = form.arguments.get("program_config")
    if "exp_approx_mode" in form.overridden and isinstance(config, dict):
        grid = tuple(config["compute_with_storage_grid_size"])
        texts.append(
            f"In its SDPAProgramConfig, set exp_approx_mode={config['exp_approx_mode']}. If it has none, "
            f"give it one with compute_with_storage_grid_size={grid}, "
            f"q_chunk_size={config['q_chunk_size']} and k_chunk_size={config['k_chunk_size']}."
        )
    return texts


def _keywords(form: FormRecord) -> dict[str, str]:
    """A compute config is written out whole, since each field that it leaves out has a default of its own."""
    if form.op.endswith(_MAKERS):
        change = form.overridden.get("weight_type")
        return {"dtype": f"ttnn.{change.get('to')}"} if change else {}
    if form.compute is None or not form.overridden.keys() & _CONFIG_FIELDS.keys():
        return {}
    keywords = {}
    for name, value in form.arguments.items():
        if isinstance(value, dict) and "ComputeKernelConfig" in str(value.get("type")):
            fields = {ttnn_name: getattr(form.compute, own) for own, ttnn_name in _CONFIG_FIELDS.items()}
            fields["math_fidelity"] = form.compute.fidelity and f"ttnn.MathFidelity.{form.compute.fidelity}"
            fields["dst_full_sync_en"] = value.get("dst_full_sync_en") or None
            lines = "".join(
                f"{_INDENT}{field}={code},\n" for field, code in fields.items() if code is not None
            )
            keywords[name] = f"ttnn.WormholeComputeKernelConfig(\n{lines})"
        elif "approx" in name and isinstance(value, bool) and "approximate" in form.overridden:
            keywords[name] = str(value)
    return keywords


def _rewritten(source: str | None, edits: Sequence[CallEdit]) -> str | None:
    """The statement at the edits' line, with the edits made. None where that cannot be done safely."""
    if source is None or not all(edit.is_for_all for edit in edits):
        return None
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    line = edits[0].line or 0
    around = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and _spans(node, line)]
    if not around or hasattr(statement := around[-1], "body"):
        return None
    lines = source.split("\n")[statement.lineno - 1 : statement.end_lineno]
    text: str | None = textwrap.dedent("\n".join(lines))
    for edit in edits:
        text = text and _with_keywords(text, edit, line - statement.lineno + 1 if len(edits) == 1 else None)
    return text


def _spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _with_keywords(text: str, edit: CallEdit, line: int | None) -> str | None:
    """Lays the call out with an argument on each line."""
    try:
        nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    except SyntaxError:
        return None
    named = [node for node in nodes if ast.unparse(node.func).rpartition(".")[2] == edit.op]
    named = [node for node in named if line is None or _spans(node, line)]
    if len(named) != 1 or ("dtype" in edit.keywords and len(named[0].args) > 1):
        return None
    call = named[0]
    arguments = [ast.unparse(each) for each in call.args]
    for keyword in call.keywords:
        if keyword.arg is None:
            # A dictionary of options may hold the same keyword, and passing one twice is an error.
            given = ", ".join(f'"{name}": {code}' for name, code in edit.keywords.items())
            arguments.append(f"**{{**{ast.unparse(keyword.value)}, {given}}}")
        elif keyword.arg not in edit.keywords:
            arguments.append(ast.unparse(keyword))
    unpacked = sum(keyword.arg is None for keyword in call.keywords)
    if unpacked > 1:
        return None
    arguments += [] if unpacked else [f"{name}={code}" for name, code in edit.keywords.items()]
    inside = textwrap.indent("".join(f"{each},\n" for each in arguments), _INDENT)
    # Columns count bytes of UTF-8.
    rows = text.encode().split(b"\n")
    before = b"\n".join([*rows[: call.lineno - 1], rows[call.lineno - 1][: call.col_offset]])
    last = (call.end_lineno or call.lineno) - 1
    after = b"\n".join([rows[last][call.end_col_offset :], *rows[last + 1 :]])
    return f"{before.decode()}{ast.unparse(call.func)}(\n{inside}){after.decode()}"
