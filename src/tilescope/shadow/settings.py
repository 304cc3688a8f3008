"""What a run asks of the runtime, and the environment that starts it in any Python process."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

VARIABLE = "TILESCOPE_SHADOW"
MOCK_VARIABLE = "TT_METAL_MOCK_CLUSTER_DESC_PATH"
DESCRIPTOR_VARIABLE = "TILESCOPE_SHADOW_CLUSTER"
_NOT_HOOKED = (
    "/Tilescope cannot give this Python values, because PYTHONPATH was replaced or ignored. "
    "Add to it instead, as in PYTHONPATH=$PYTHONPATH:FOLDER.yaml"
)
COMPUTE_FIELDS = ("fidelity", "fp32_dest", "l1_accumulate", "approximate")
FIELDS = (*COMPUTE_FIELDS, "weight_type")
WEIGHT_TYPES = ("bfloat4_b", "bfloat8_b", "bfloat16", "float32")


@dataclass(frozen=True)
class Override:
    """Settings for the calls of an op type, of a source line or, with neither, of the whole program."""

    op: str | None = None
    file: str | None = None
    line: int | None = None
    fidelity: str | None = None
    fp32_dest: bool | None = None
    l1_accumulate: bool | None = None
    approximate: bool | None = None
    weight_type: str | None = None


@dataclass(frozen=True)
class ShadowSettings:
    output: str
    """The folder for the journals."""
    on_unmodelled: str = "stop"
    """Or "continue", which marks everything downstream of an op with no model as unknown."""
    overrides: tuple[Override, ...] = ()
    libraries: tuple[str, ...] = ()
    """Folders with llvmlite, for an interpreter that lacks it or has one too old."""
    keep_tensors: tuple[int, ...] = ()
    """The indices of the ops whose outputs are saved."""

    @classmethod
    def read(cls, path: str) -> ShadowSettings:
        fields = json.loads(Path(path).read_text(encoding="utf-8"))
        fields["overrides"] = [Override(**each) for each in fields.get("overrides", ())]
        for name in ("overrides", "libraries", "keep_tensors"):
            fields[name] = tuple(fields.get(name, ()))
        return cls(**fields)


def hook_environment(
    settings: ShadowSettings, environment: Mapping[str, str], scratch: Path
) -> dict[str, str]:
    """`environment`, changed so that each Python started under it gets values when it imports ttnn."""
    path = scratch.absolute() / "shadow-settings.json"
    fields = {**asdict(settings), "output": Path(settings.output).absolute()}
    path.write_text(json.dumps(fields, default=os.fspath), encoding="utf-8")
    folders = [str(Path(__file__).parent / "hook"), environment.get("PYTHONPATH", "")]
    return {
        **environment,
        VARIABLE: str(path),
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        # Only the hook gives ttnn the real descriptor. A Python that escapes it would read the mock's zeros
        # as results. It fails to open its device instead, and ttnn's error quotes this path.
        DESCRIPTOR_VARIABLE: environment.get(MOCK_VARIABLE, ""),
        MOCK_VARIABLE: _NOT_HOOKED,
    }
