"""All that a component needs of the state that it shows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol


class Session(Protocol):
    error: Any
    """The text of the banner."""
    drafts: dict[str, Any]
    """What was typed and chosen inside components, for the next page that shows them."""
    lock: Any
    param: Any
    dispatch: Callable[[Callable[[], None]], None]

    def report_failure(self, place: str, error: Exception) -> None: ...

    def on_a_page(self) -> AbstractContextManager[None]: ...

    def new_upload_folder(self) -> Path: ...
