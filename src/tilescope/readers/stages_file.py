"""The format of stages.json, the graph after each stage of a golden compile. Writing it loads no pandas."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from tilescope.io.files import write_atomic
from tilescope.io.stored import StoredFormat
from tilescope.model.graph import GraphOp

FILE_NAME = "stages.json"
VERSION_KEY = "tilescope_stages"


class StagesFile(msgspec.Struct, tag_field=VERSION_KEY, tag=1):
    stages: dict[str, list[GraphOp]]


FORMAT = StoredFormat(
    StagesFile, "a whole stages.json", "Run the compile again.", version_key=VERSION_KEY, max_bytes=2**28
)


def encoded(ops: Iterable[GraphOp]) -> str:
    return msgspec.json.encode(list(ops)).decode()


def write(folder: Path, encoded_stages: Mapping[str, str]) -> None:
    """The stages come as text, so that one which a later compile shares is not encoded again."""
    lines = ",\n".join(f"{json.dumps(name)}: {text}" for name, text in encoded_stages.items())
    write_atomic(folder / FILE_NAME, f'{{"{VERSION_KEY}": 1, "stages": {{\n{lines}\n}}}}\n')
