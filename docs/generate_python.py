"""The page of the Python interface, from signatures and docstrings. `generate.py` writes it."""

import ast
import dataclasses
import enum
import inspect
import itertools
import re
import sys
from pkgutil import resolve_name

import param

from tilescope.plugin import RULES

INTRO = """# The Python interface

Generated from the code by `make docs`. What is listed here keeps working in later releases.
[The workbench](workbench.md#from-python) has a worked case. `ts` is `import tilescope as ts`.
Bad input raises `ts.InputError`, and a missing optional install `ts.SetupError`.
Both are a `ts.TilescopeError`.
"""

_SEARCH = "status progress summary warnings cancel result"

# For each section, its names in order, and for a class the members that users need.
# A name that ends in () stands for the class that the function returns, which users never make themselves.
SECTIONS = {
    "Running and looking": {
        "tilescope:Workbench": "knobs current baseline runs report op core epoch device dump tab colour_by "
        "concerns run start cancel set override reset select tensors open adopt approve outgoing export "
        "share close showing",
        "tilescope:Workbench.start()": "run done wait result cancel",
        "tilescope:Workbench.outgoing()": "*",
        "tilescope:show": "",
        "tilescope:widgets": "",
        "tilescope:save_report": "",
    },
    "Runs and reports": {
        "tilescope:Store": "get runs summaries label delete",
        "tilescope.runs.summary:Summary": "*",
        "tilescope:Run": "status message pcc inputs_per_s figures knobs ignored_knobs folder ops cores "
        "report tensors",
        "tilescope:open": "",
        "tilescope:Report": "ops cores figures basis verdict findings notes warnings tables texts parts part",
        "tilescope.model.status:Basis": "",
        "tilescope:compare": "",
        "tilescope:compare()": "knobs figures ops changed_ops texts warnings",
    },
    "Explaining a failure": {
        "tilescope:explain": "",
        "tilescope:explain()": "verdict failed headline problems suspects report memory_map to_markdown",
    },
    "Inside one op": {"tilescope:zones": "", "tilescope:noc": ""},
    "The graph and its layers": {
        "tilescope:graph": "",
        "tilescope:stage_changes": "",
        "tilescope:sensitivity": "",
        "tilescope:ttnn_config": "",
        "tilescope:ttnn_config()": "*",
    },
    "Searching": {
        "tilescope:sweep": "",
        "tilescope:sweep()": f"table counts hangs {_SEARCH}",
        "tilescope:bisect": "",
        "tilescope:bisect()": f"knobs failing steps {_SEARCH}",
        "tilescope:tune": "",
        "tilescope:tune()": f"knobs knobs_file pcc inputs_per_s unseen_pcc best_preset speedup hand_off "
        f"{_SEARCH}",
        "tilescope:by_source_line": "",
        "tilescope:address_map": "",
        "tilescope:hand_off": "",
        "tilescope:hand_off()": "text overrides unmapped warnings table",
        "tilescope:advise": "",
        "tilescope:advise()": "problem op suggestions try_it",
        "tilescope.search.engine.search:Options": "*",
    },
    "Watcher logs": {
        "tilescope.watcher:read": "",
        "tilescope.watcher:parse": "",
        "tilescope.watcher:WatcherLog": "table",
        "tilescope.watcher:diagnose": "",
        "tilescope.watcher:Thresholds": "*",
        "tilescope.watcher:Finding": "verdict headline confidence suspects victims faults next_steps "
        "warnings signature table to_json to_markdown",
        "tilescope.watcher:explain": "",
        "tilescope.watcher:Follower": "log state poll",
    },
    "Op constraints": {
        "tilescope.constraints:Ttnn": "ask close",
        "tilescope.constraints:Answer": "legal cb_peak l1_peak output_bytes l1_bytes error reason",
        "tilescope.constraints:Exploration": "candidates answers run cancel legal illegal",
        "tilescope.constraints:nearest_legal": "",
        "tilescope.constraints:Variant": "*",
        "tilescope.constraints:plan_chain": "",
        "tilescope.constraints:ChainPlan": "confirmed table snippet report",
        "tilescope.constraints:query_for_op": "",
        "tilescope.constraints:snippet": "",
    },
    "Netlists": {
        "tilescope.netlist:read_netlist": "",
        "tilescope.netlist:simulate": "",
        "tilescope.netlist:Simulation": "verdict cycles_per_input steady_cycles_per_input deadlock notes",
    },
    "Arithmetic": {
        "tilescope.numerics:quantize": "",
        "tilescope.numerics:pack": "",
        "tilescope.numerics:matmul": "",
        "tilescope.numerics:elementwise": "",
        "tilescope.numerics:vector_unit": "",
        "tilescope.numerics:typecast": "",
        "tilescope.numerics:softmax": "",
        "tilescope.numerics:rms_norm": "",
        "tilescope.numerics:layer_norm": "",
        "tilescope.numerics:scaled_dot_product_attention": "",
        "tilescope.numerics:conv2d": "",
        "tilescope.numerics:compare": "",
        "tilescope.numerics:Errors": "pcc rel_rms gain non_finite masked",
    },
    "Writing a plug-in": {
        "tilescope.plugin:Toolchain": "*",
        "tilescope.plugin:Adapter": "request files command progress follow collect conclude",
        "tilescope.plugin:Request": "command knobs python cwd timeout_s",
        "tilescope.plugin:Catalogue": "",
        **{
            f"tilescope.plugin:{name}": "*"
            for name in (
                *(
                    "Command",
                    "Progress",
                    "Outcome",
                    "Knob",
                    "Rule",
                    "Preset",
                    "Problem",
                    "Nest",
                    "ConfigFile",
                ),
                *("Reader", "ReadOptions", "Figure", "Chip", "Remedy", "Tensors", "Tunable"),
            )
        },
        "tilescope.plugin:Settings": "",
        "tilescope.plugin:RULES": "",
        "tilescope.plugin:OVERRIDES_KNOB": "",
        "tilescope.runs.remedies:MainProblem": "*",
        "tilescope.runs.worker:Worker": "",
        "tilescope.runs.target:Target": "",
    },
}
"""`*` is every field of a class that only holds data."""

HANDED_TO_USERS = ("Options", "Summary", "Basis", "MainProblem", "Worker", "Target")
"""Types that users meet but never import, so their modules are not named."""

VALUES = {
    "RULES": "The ready-made `Rule`s for `Knob.parse`, by name.\n\n| Name | The knob |\n|---|---|\n"
    + "\n".join(f"| `{name}` | {rule.reading or 'is taken as it is'} |" for name, rule in RULES.items()),
    "OVERRIDES_KNOB": "The `Knob` of `TILESCOPE_OP_OVERRIDES`. A toolchain with `takes_overrides=True` puts "
    "it in its catalogue.",
    "Target": "What a request runs: a command, which is the user's own code, or a model, which is only read. "
    "Leave `Toolchain.takes` as it is for a toolchain that takes a command.",
}
"""The text for each name that is neither a class nor a function, and so has no docstring."""

MADE_BY_USERS = ("Workbench", "Store", "Follower", "Ttnn", "Exploration", "Catalogue", "Settings")
"""Classes whose constructor is shown as a call. The fields of a data class are its arguments."""


@dataclasses.dataclass
class Docstring:
    text: str
    arguments: dict[str, str]
    """By name, or by several names with commas between them."""
    returns: str

    @classmethod
    def of(cls, thing):
        whole = inspect.cleandoc(thing.__doc__ or "")
        if whole.startswith(f"{getattr(thing, '__name__', '')}("):  # What `dataclass` puts in place of none.
            whole = ""
        text, *rest = re.split(r"^(Args|Returns):\n", whole, flags=re.M)
        sections = dict(zip(rest[::2], rest[1::2], strict=True))
        arguments = re.findall(r"^ {4}(\w[\w, ]*): (.*(?:\n {8}.*)*)", sections.get("Args", ""), re.M)
        return cls(text.strip(), dict(arguments), sections.get("Returns", "").strip())


def parameters(function):
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def faults(function):
    """What the docstring lacks or has too much. An argument is under Args, or in backticks in the text."""
    doc, names = Docstring.of(function), [each.name for each in parameters(function)]
    listed = [name for several in doc.arguments for name in several.split(", ")]
    told = {*listed, *re.findall(r"`(\w+)`", doc.text)}
    found = [f"{name} is not described" for name in names if name not in told]
    found += [f"{name} is no argument" for name in listed if name not in names]
    return found if doc.text else ["there is no docstring", *found]


def find(name):
    found = resolve_name(name.removesuffix("()"))
    return found.__globals__[found.__annotations__["return"]] if name.endswith("()") else found


def members(kind, listed):
    return list(inspect.get_annotations(kind)) if listed == "*" else listed.split()


def is_method(kind, name):
    return name not in inspect.get_annotations(kind) and inspect.isroutine(getattr(kind, name, None))


def calls():
    """Each function, constructor and method on the page, by name."""
    for name, listed in itertools.chain.from_iterable(each.items() for each in SECTIONS.values()):
        if name.partition(":")[2] in VALUES:
            continue
        thing = find(name)
        if not inspect.isclass(thing) or thing.__name__ in MADE_BY_USERS:
            yield name, thing
        for member in members(thing, listed):
            if is_method(thing, member):
                yield f"{name}.{member}", getattr(thing, member)


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def type_text(annotation):
    return re.sub(r"\b[a-z]+\.(?=[\w.]*[A-Z])|(?<=PathLike)\[str\]", "", annotation)


def call_lines(title, function):
    signature, doc = inspect.signature(function), Docstring.of(function)
    bare = [each.replace(annotation=each.empty) for each in parameters(function)]
    lines = [f"`{title}{inspect.Signature(bare)}`\n", f"{doc.text}\n"]
    if doc.arguments:
        lines += ["| Argument | |", "|---|---|"]
        lines += [*(f"| `{name}` | {cell(text)} |" for name, text in doc.arguments.items()), ""]
    if signature.return_annotation not in ("None", signature.empty):
        lines.append(
            f"Returns `{type_text(signature.return_annotation)}`. {cell(doc.returns)}".strip() + "\n"
        )
    return lines


def assigned_attributes(kind):
    """The type and the docstring of each attribute that the class's source assigns, by name."""
    found = {}
    for base in kind.__mro__:
        if not base.__module__.startswith("tilescope"):
            continue
        module = ast.parse(inspect.getsource(sys.modules[base.__module__]))
        (definition,) = (node for node in module.body if getattr(node, "name", "") == base.__name__)
        for block in (
            node.body for node in ast.walk(definition) if isinstance(getattr(node, "body", 0), list)
        ):
            for node, following in itertools.zip_longest(block, block[1:]):
                if not isinstance(node, ast.Assign | ast.AnnAssign):
                    continue
                target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
                kind_text = ast.unparse(node.annotation) if isinstance(node, ast.AnnAssign) else ""
                is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
                for written in ast.unparse(target).strip("()").split(", "):
                    if written.startswith("self.") or block is definition.body:
                        described = kind_text, following.value.value if is_text else ""
                        found.setdefault(written.removeprefix("self."), described)
    return found


def attribute_row(kind, name, assigned):
    member = inspect.getattr_static(kind, name, None)
    if isinstance(member, param.Parameter):
        annotation, text = "", member.doc or ""
    elif getter := getattr(member, "fget", None):
        annotation, text = getter.__annotations__["return"], getter.__doc__ or ""
    else:
        annotation, text = assigned[name]
    return f"| `{name}` | {cell(annotation and f'`{type_text(annotation)}`')} | {cell(text)} |"


def class_lines(title, kind, listed):
    lines = call_lines(title, kind) if kind.__name__ in MADE_BY_USERS else [f"{Docstring.of(kind).text}\n"]
    if issubclass(kind, enum.Enum):
        lines.append(f"One of the texts {', '.join(f'`{each.value}`' for each in kind)}.\n")
    methods = [name for name in members(kind, listed) if is_method(kind, name)]
    if attributes := [name for name in members(kind, listed) if name not in methods]:
        assigned = assigned_attributes(kind)
        lines += ["| Attribute | Type | |", "|---|---|---|"]
        lines += [*(attribute_row(kind, name, assigned) for name in attributes), ""]
    for name in methods:
        lines += [f"#### {kind.__name__}.{name}\n", *call_lines(name, getattr(kind, name))]
    return [line for line in lines if line != "\n"]


def page():
    lines = [INTRO]
    for section, names in SECTIONS.items():
        lines.append(f"## {section}\n")
        for name, listed in names.items():
            thing, title = find(name), name.replace("tilescope", "ts").replace(":", ".")
            own_name = thing.__name__ if name.endswith("()") else name.partition(":")[2]
            if name.endswith("()") or own_name in HANDED_TO_USERS:
                title = own_name
            lines.append(f"### {title}\n")
            if own_name in VALUES:
                lines.append(f"{VALUES[own_name]}\n")
            elif inspect.isclass(thing):
                lines += class_lines(title, thing, listed)
            else:
                lines += call_lines(title, thing)
    return "\n".join(lines)
