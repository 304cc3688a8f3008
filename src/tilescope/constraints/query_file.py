"""Files that hold queries or a chain."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.io.structured import load_json
from tilescope.io.text import read_text

MAX_BYTES = 64 * 2**20


def read_query_file(path: Path) -> list[Any] | dict[str, Any]:
    """A list of queries, not yet checked, or a chain. One query a line is a list too."""
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        content = load_json(text, path)
    except InputError as error:
        lines = [line for line in text.splitlines() if line.strip()]
        if len(lines) < 2 or not all(line.startswith("{") for line in lines):
            raise
        try:
            content = [load_json(line, path) for line in lines]
        except InputError:
            raise error from None
    if isinstance(content, dict):
        if "ops" in content or "input" in content:
            return content
        content = content.get("rows", content.get("queries", [content]))
    if not isinstance(content, list):
        example = '[{"op": "relu", "inputs": [{"shape": [32, 32]}]}]'
        raise InputError(f"should hold a list of queries, such as {example}.", path=path)
    return content
