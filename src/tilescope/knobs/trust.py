"""Which of someone else's settings the user should see before anything is run under them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilescope.knobs.catalogue import Catalogue, find_knob
from tilescope.knobs.environment import combine


@dataclass(frozen=True)
class Risk:
    name: str
    value: str
    reason: str


def risky_settings(settings: Mapping[str, str | None], catalogues: Sequence[Catalogue]) -> list[Risk]:
    """Those that can run code, choose a file to read or overwrite, or lie outside the catalogues."""
    risks = []
    # Combining opens up variables that hold nested keys, so that each key is judged by itself.
    whole = {name: text for name, text in settings.items() if "." not in name}
    opened = [*combine({}, whole, catalogues).items(), *(item for item in settings.items() if "." in item[0])]
    for name, text in dict.fromkeys(opened):
        if text is None:
            continue
        knob = find_knob(name, catalogues)
        if knob is None:
            risks.append(Risk(name, text, "is in no catalogue, so it may do anything"))
        elif knob.runs_code:
            risks.append(Risk(name, text, "can choose code that is run"))
        elif knob.type == "path":
            risks.append(Risk(name, text, "names a file or folder that is read or overwritten"))
    return risks
