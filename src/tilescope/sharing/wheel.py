"""A wheel of the running Tilescope, made with no build tool and no network, since it is on no index."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

from tilescope import __version__
from tilescope.errors import SetupError
from tilescope.io.files import shipped

NAME = f"tilescope-{__version__}-py3-none-any.whl"
_INFO = f"tilescope-{__version__}.dist-info"
_TAGS = "Wheel-Version: 1.0\nGenerator: tilescope\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel() -> bytes:
    """The same install always gives the same bytes, so sharing again adds nothing to a repository."""
    files = {**_package_files(), **_metadata_files()}
    record = io.StringIO()
    rows = [(name, f"sha256={_digest(content)}", len(content)) for name, content in files.items()]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{_INFO}/RECORD", "", "")])
    files[f"{_INFO}/RECORD"] = record.getvalue().encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel.getvalue()


def _package_files() -> dict[str, bytes]:
    package = Path(__file__).parents[1]
    paths = {path.relative_to(package): path for path in package.rglob("*") if path.is_file()}
    # In an editable install these lie outside the package.
    paths[Path("constraints.txt")] = shipped("constraints.txt")
    paths.update({Path("notebooks", path.name): path for path in shipped("notebooks").glob("*.ipynb")})
    return {
        f"tilescope/{name}": path.read_bytes()
        for name, path in sorted(paths.items())
        if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    }


def _metadata_files() -> dict[str, bytes]:
    installed = next(iter(metadata.distributions(name="tilescope")), None)
    if installed is None or installed.version != __version__:
        raise SetupError(
            f"Tilescope {__version__} is running but not installed, so its dependencies are unknown. "
            "Run `pip install --editable .` in its folder."
        )
    texts = {name: installed.read_text(name) or "" for name in ("METADATA", "entry_points.txt")}
    return {f"{_INFO}/{name}": text.encode() for name, text in {**texts, "WHEEL": _TAGS}.items()}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
