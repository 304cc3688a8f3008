"""What tt-triage printed, whichever form it had: a section for each of its scripts."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(eq=False)
class TriageSection:
    source: str
    script: str
    """Without `.py`. Where a paste lacks the heading, it is told from the columns, or else empty."""
    line: int = 0
    status: str = ""
    """pass or fail, for a script that printed no table; or ran, which is all that the summary tells."""
    messages: list[str] = field(default_factory=list)
    """Each as printed: `Device 0: eth [9-0 (e0,0)]: erisc: TEXT`, of which any leading part may be absent."""
    rows: list[dict[str, str]] = field(default_factory=list)
    """By column name. A cell may have several lines."""
    damaged_rows: int = 0
    """Lines of its table that were cut short or could not be split into its columns."""
