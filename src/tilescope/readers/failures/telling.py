"""Put a failure into words, as a row of `problems`."""

from __future__ import annotations

import string
from collections.abc import Iterator
from typing import Any

from tilescope import wording
from tilescope.model.status import ProblemKind, Role
from tilescope.readers.failures import figures, rules
from tilescope.readers.failures.catalogue import ANYTHING, Sentence, remedies
from tilescope.readers.failures.folding import DistinctFailure
from tilescope.readers.failures.templates import Facts

_WORK = figures.WORK | rules.WORK
_ONLY_FOR_WORDING = ("where", "core_list", "tensor_names", "first_tensor", "restated_as", "name", "family")
_ENDINGS = (
    Sentence("In the way: {tensor_names}."),
    Sentence("It was raised by {op}, called at {call_site}."),
    Sentence("It was raised by {op}.", {"call_site": False, "operation": False}),
    Sentence("The call is at {call_site}.", {"op": False}),
)


class _Filler(string.Formatter):
    """Whole numbers get separators unless the field has `!s`. `:size` adds a round size to bytes."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "size":
            return f"{value:,} B" + (f" ({wording.size(value)})" if value >= 2**14 else "")
        if format_spec == "rough":
            return wording.size(value)
        if format_spec == "pcc":
            return wording.pcc(value)
        if isinstance(value, list):
            return f"({', '.join(map(str, value))})" if format_spec == "pair" else wording.some_of(value, 4)
        return format(value, format_spec or ("," if isinstance(value, int) else ""))


def _filled(sentence: Sentence, facts: Facts) -> str | None:
    for name, wanted in sentence.when.items():
        if isinstance(wanted, bool):
            if (name in facts) != wanted:
                return None
        elif facts.get(name) not in (wanted if isinstance(wanted, list) else [wanted]):
            return None
    try:
        return _Filler().vformat(sentence.text, (), facts)
    except KeyError:
        return None


def told(failure: DistinctFailure, known: Facts) -> dict[str, Any]:
    """`known` are facts from outside its message, such as the tensors in its way."""
    message = failure.message
    facts = {
        "error": message.name,
        **_present(known),
        **failure.facts,
        "is_summary": (ANYTHING in message.restates and "condition" not in failure.facts) or None,
        "is_only_named": (bool(message.then) and not failure.facts) or None,
        "ranks": failure.ranks or None,
        "names": failure.names or None,
        "effect_of": failure.after and failure.after.message.name,
        "restated_as": [each.message.name for each in failure.restated_by],
        "followed_by": list(dict.fromkeys(each.quote for each in failure.restated_by))[:5] or None,
    }
    facts = _present(facts)
    facts = _present(facts | (_WORK[message.work](facts) if message.work else {}))
    sentences = [each if isinstance(each, Sentence) else Sentence(each) for each in message.means]
    text = " ".join(filter(None, (_filled(each, facts) for each in (*sentences, *_ENDINGS))))
    fitting = list(_remedies(message.name, facts))
    role = Role.SURVIVED if failure.fatal_line is None else Role.EFFECT if failure.after else Role.CAUSE
    is_check = message.kind == ProblemKind.OTHER and "checked_by" in facts
    return {
        "kind": ProblemKind.VALIDATION if is_check else message.kind,
        "cause": facts.get("cause"),
        "short_by_bytes": facts.get("short_by"),
        "message": text,
        "remedies": tuple(remedy for remedy, _ in fitting),
        "knobs": {name: value for _, knobs in fitting for name, value in knobs.items()} or None,
        "role": role,
        "op": facts.get("op"),
        "device": facts.get("device"),
        "source": failure.source or None,
        "line": failure.line or None,
        "count": failure.count,
        "facts": {name: value for name, value in facts.items() if name not in _ONLY_FOR_WORDING},
        "quote": failure.quote,
    }


def _present(facts: Facts) -> Facts:
    return {name: value for name, value in facts.items() if value is not None}


def _remedies(name: str, facts: Facts) -> Iterator[tuple[str, dict[str, str | None]]]:
    for remedy in remedies():
        if name in remedy.mends and (text := _filled(remedy, facts)):
            knobs = {knob: value.format_map(facts) or None for knob, value in remedy.knobs.items()}
            yield wording.with_basis(text, remedy.basis), knobs
