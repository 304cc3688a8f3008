"""A repository on Hugging Face: what it holds, and its files. What was fetched once needs no network."""

from __future__ import annotations

import contextlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.golden.ir.graph import digest
from tilescope.io.files import cache_folder, write_atomic
from tilescope.wording import size

T = TypeVar("T")
Listing = dict[str, int]
"""The size in bytes of each file, by its path."""

_FILE = r"[^@]+\.onnx|config\.json"
_NAME = re.compile(
    rf"(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<early>(?:refs/\w+/)?[^/:@]+)[/:](?P<late_file>{_FILE})"
    r"|(?:[/:](?P<file>[^@]+))?(?:@(?P<revision>[^@]+))?)"
)
LISTING_PATIENCE_S = 30.0
DOWNLOAD_PATIENCE_S = 120.0
"""For each piece of 10 MB. HF_HUB_DOWNLOAD_TIMEOUT may lengthen it."""
_REPORTED_BYTES = 2**22


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def _listing_file(self) -> Path:
        return cache_folder() / "listings" / f"{digest(str(self), _client().constants.HF_HUB_CACHE)}.json"

    def remembered_listing(self) -> Listing | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._listing_file.read_bytes(), type=Listing)
        return None

    def fetch_listing(self) -> Listing:
        def ask() -> Listing:
            entries = _client().HfApi().list_repo_tree(self.name, revision=self.revision, recursive=True)
            return {entry.path: entry.size for entry in entries if hasattr(entry, "size")}

        patience_s = min(LISTING_PATIENCE_S, 3 * _client().constants.HF_HUB_ETAG_TIMEOUT)
        listing = self._patiently(ask, _Progress(""), patience_s)
        with contextlib.suppress(OSError):
            self._listing_file.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(self._listing_file, json.dumps(listing))
        return listing

    def cached_listing(self) -> Listing:
        """What is on this machine, whoever downloaded it."""
        cache = Path(_client().constants.HF_HUB_CACHE, f"models--{self.name.replace('/', '--')}")
        ref = cache / "refs" / (self.revision or "main")
        commit = ref.read_text().strip() if ref.is_file() else self.revision or ""
        folder = cache / "snapshots" / commit
        files = folder.rglob("*") if re.fullmatch(r"[0-9a-f]{40}", commit) else ()
        return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files if file.is_file()}

    def cached(self, name: str) -> Path | None:
        with contextlib.suppress(ValueError):  # The name is not one that the Hub allows.
            found = _client().try_to_load_from_cache(self.name, name, revision=self.revision)
            return Path(found) if isinstance(found, str) else None
        return None

    def download(self, names: Iterable[str]) -> None:
        patience_s = max(DOWNLOAD_PATIENCE_S, _client().constants.HF_HUB_DOWNLOAD_TIMEOUT)
        for name in names:
            progress = _Progress(f"Downloading {name} of {self} from Hugging Face")
            print(progress.title, flush=True)

            def fetch(name: str = name, progress: _Progress = progress) -> None:
                _client().hf_hub_download(self.name, name, revision=self.revision, tqdm_class=progress.bar())

            self._patiently(fetch, progress, patience_s)

    def _patiently(self, call: Callable[[], T], progress: _Progress, patience_s: float) -> T:
        """The client sets no time limit on some requests, so a thread makes them and may be left behind."""
        result: Future[T] = Future()

        def work() -> None:
            try:
                result.set_result(call())
            except Exception as error:  # The client raises its own errors, its HTTP library's, and OSError.
                result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        while not wait([result], timeout=0.2).done:
            progress.report()
            if time.monotonic() - progress.heard_at > patience_s:
                raise self._unreachable(f"it gave no answer for {patience_s:.0f} s")
        if error := result.exception():
            raise self._explained(error)
        return result.result()

    def _explained(self, error: BaseException) -> TilescopeError:
        errors = _client().errors
        if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
            error = error.__cause__
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, errors.GatedRepoError):
            return InputError(
                f"{self.name} is gated. Accept its terms on its Hugging Face page, and log in with "
                "`hf auth login`. To place it without its weights, give the path of its config.json."
            )
        if isinstance(error, errors.RevisionNotFoundError):
            return InputError(
                f"{self.name} has no revision {self.revision or 'main'}. Give a branch, a tag or a commit."
            )
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            return InputError(
                f"Hugging Face has no model {self} that you may read. Check the name, or log in with "
                "`hf auth login` if it is private or gated."
            )
        if status:
            return self._unreachable(f"it answered with HTTP status {status}")
        if isinstance(error, errors.OfflineModeIsEnabled):
            return self._unreachable("HF_HUB_OFFLINE is set")
        return self._unreachable(getattr(error, "strerror", None) or type(error).__name__)

    def _unreachable(self, reason: str) -> SetupError:
        return SetupError(
            f"{self} is not in the Hugging Face cache and could not be downloaded ({reason}). "
            "Check the network and try again, or copy the model here and give its path."
        )


def parse_name(text: str) -> tuple[Repository, str | None]:
    """The repository, and the file if one is named. A revision may come before or after the file."""
    if not (match := _NAME.fullmatch(text)):
        raise InputError(
            f"'hf:{text}' is not of the form hf:OWNER/REPO or hf:OWNER/REPO/FILE.onnx, with any @REVISION."
        )
    return Repository(match["repo"], match["early"] or match["revision"]), match["late_file"] or match["file"]


def _client() -> Any:
    """Imported late, since a compile of a file does not need it."""
    import huggingface_hub.constants
    import huggingface_hub.errors
    import huggingface_hub.utils

    return huggingface_hub


class _Progress:
    """How far a download has come. The client's thread counts, and the waiting one prints."""

    def __init__(self, title: str) -> None:
        self.title, self.heard_at = title, time.monotonic()
        self._done = self._total = self._reported = 0

    def bar(self) -> type:
        progress = self

        class Bar(_client().utils.tqdm):  # type: ignore[misc]
            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"disable": True})
                if not progress._total:
                    progress._total, progress._done = options.get("total") or 0, options.get("initial", 0)
                    self.counts = True

            counts = False
            """A transfer may have a second bar, for the bytes on the wire."""

            def update(self, n: int = 1) -> None:
                progress._done += n * self.counts
                progress.heard_at = time.monotonic()

        return Bar

    def report(self) -> None:
        if self._done - self._reported > max(self._total / 20, _REPORTED_BYTES):
            self._reported = self._done
            print(f"{self.title}: {size(self._done)} of {size(self._total)}", flush=True)
