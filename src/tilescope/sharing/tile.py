"""The Tilescope tile in JupyterLab's launcher, as an entry point of jupyter-server-proxy."""

from __future__ import annotations

import secrets
import sys
from pathlib import Path
from typing import Any


def server() -> dict[str, Any]:
    """Run `tilescope serve` on loopback, behind Jupyter.

    Jupyter checks the browser's login and origin, and only then vouches for a request with these headers.
    So the app need not know its public address, and still refuses whoever reaches its port directly.
    """
    token = secrets.token_urlsafe(24)
    return {
        "command": [sys.executable, "-m", "tilescope", "serve", "--port={port}", "--no-browser"],
        # Not an argument, which any user of the machine could read.
        "environment": {"TILESCOPE_TOKEN": token},
        "request_headers_override": {"Authorization": f"token {token}", "Origin": "http://127.0.0.1:{port}"},
        "timeout": 120,
        "launcher_entry": {"title": "Tilescope", "icon_path": str(Path(__file__).with_name("tile.svg"))},
    }
