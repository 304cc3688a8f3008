"""One processor's call stack, and what its calls say that it waits for."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from tilescope.watcher.parse.status import Core


class WaitKind(StrEnum):
    """The values are short enough for a cell of the heatmap."""

    ASSERT = "halt"
    DATA = "data"
    ROOM = "room"
    SEMAPHORE = "sem"
    REMOTE = "peer"
    NOC = "NoC"
    PRINT = "print"
    COMPUTE = "math"
    RUNNING = "code"
    """In a kernel, and in no call that is known to wait."""
    FINISHED = "done"
    UNKNOWN = "?"


_CALLS = {
    WaitKind.ASSERT: r"assert_and_hang|llk_assert|lightweight_assert",
    WaitKind.PRINT: r"debug_print|device_print|DebugPrinter",
    WaitKind.REMOTE: r"remote_cb_|RemoteCircularBuffer|socket_(?:wait|reserve|barrier)"
    r"|wait_for_empty_write_slot|edm_has_space|wait_for_fabric|(?:open|close)_finish"
    r"|FabricEdmSender|FabricConnection",
    WaitKind.SEMAPHORE: r"noc_semaphore_wait|semaphore_detail::wait|Semaphore.*::(?:wait|down)",
    WaitKind.DATA: r"wait_front|llk_wait_tiles",
    WaitKind.ROOM: r"reserve_back|llk_wait_for_free_tiles",
    WaitKind.NOC: r"noc_async_|noc_cmd_buf_ready|ncrisc_(?:dynamic_)?noc_|noc_fast_|Noc::async_|noc_inline_dw"
    r"|noc_semaphore_(?:inc|set_)",
}
"""The first that is anywhere in a stack decides, since one wait shows under many innermost frames."""
_FRAME = re.compile(r"#\d+\s*(?:0x[0-9A-Fa-f]+ in\s*)?(.*)", re.DOTALL)
_PLACE = re.compile(r"(.*?)(?:[ :](\d{1,9})(?::\d+)?)?\s*$", re.DOTALL)
_LIBRARY = re.compile(
    r"(?:^|/)(?:hw/(?:inc|ckernels|firmware)|tt[-_]llk\w*|third_party|sfpi|compute_kernel_api)/"
)
_KERNEL_MAIN = re.compile(r"(?:\w+::)*(?:kernel_main|unpack_main|math_main|pack_main|MAIN)$")
_ALWAYS_RUNNING = re.compile(r"cq_|fabric_erisc_|tt_fabric_mux|fabric_router|fabric_mux")


@dataclass(frozen=True)
class Frame:
    function: str
    path: str
    line: int | None

    @property
    def place(self) -> str:
        """Such as `reader.cpp:88`."""
        name = self.path.rpartition("/")[2]
        return name if self.line is None else f"{name}:{self.line}"

    @property
    def is_library(self) -> bool:
        return not self.path or _LIBRARY.search(self.path) is not None

    @property
    def short_function(self) -> str:
        """Without its template arguments."""
        name, before = self.function, ""
        while name != before:
            before, name = name, re.sub(r"\s*<[^<>]*>", "", name)
        return name.strip()


@functools.lru_cache(maxsize=4096)
def frames_of(cell: str) -> tuple[tuple[Frame, ...], str]:
    """The frames of a cell, innermost first, and any message before them."""
    message, *entries = re.split(r"(?:^|\n)\s*(?=#\d+\s)", cell)
    frames = []
    for entry in entries:
        match = _FRAME.match(" ".join(entry.split()))
        text = match[1] if match else ""
        # A function's name may itself hold "at" and brackets, so the last such mark is the one.
        function, mark, rest = text.rpartition("() at ")
        if not mark:
            function, rest = ("", text[3:]) if text.startswith("at ") else (text.removesuffix("()"), "")
        place = _PLACE.match(rest)
        assert place is not None  # Every part of the pattern is optional.
        frames.append(Frame(function.strip(), place[1], int(place[2]) if place[2] else None))
    return tuple(frames), " ".join(message.split())


@dataclass(frozen=True)
class CallStack:
    core: Core
    """It has no coordinates if the stack was pasted without its row."""
    processor: str | None
    kernel: str | None
    """The stem of its source file."""
    frames: tuple[Frame, ...]
    message: str = ""
    """Why there are no frames, or the code of an assert."""
    kernel_id: int = 0
    op_id: int | None = None
    waypoint: str | None = None
    is_done: bool = False
    """Whether the whole core has reported that it is done."""
    asserted: bool = False
    variables: str = ""
    """The arguments and locals at an assert."""

    @property
    def computes(self) -> bool:
        return "trisc" in (self.processor or "")

    @property
    def always_runs(self) -> bool:
        """Dispatch and fabric kernels never end, and say nothing of the user's op."""
        return _ALWAYS_RUNNING.match(self.kernel or "") is not None

    @cached_property
    def wait(self) -> WaitKind:
        if self.asserted:
            return WaitKind.ASSERT
        if self.is_done:
            return WaitKind.FINISHED
        if not self.frames:
            return WaitKind.UNKNOWN if self.kernel else WaitKind.FINISHED
        wait = _wait_of(self.frames)[0]
        if wait is WaitKind.RUNNING and self.kernel is None and not self.kernel_frame and self.processor:
            return WaitKind.FINISHED
        return WaitKind.COMPUTE if wait is WaitKind.RUNNING and self.computes else wait

    @property
    def call(self) -> str:
        """The call in which it waits, or else the innermost one."""
        return _wait_of(self.frames)[1]

    @cached_property
    def kernel_frame(self) -> Frame | None:
        """Where it stands in `kernel_main`, or else its outermost frame outside tt-metal's headers."""
        main = next((frame for frame in self.frames if _KERNEL_MAIN.match(frame.function)), None)
        return main or next((frame for frame in reversed(self.frames) if not frame.is_library), None)

    @property
    def kernel_line(self) -> str | None:
        frame = self.kernel_frame
        if frame and frame.path.endswith("…") and self.kernel and _KERNEL_MAIN.match(frame.function):
            return Frame(frame.function, self.kernel, frame.line).place
        return frame.place if frame else None

    @property
    def waits_at(self) -> str | None:
        """The innermost line outside tt-metal's own headers, which may be in a helper of the kernel."""
        own = next((frame for frame in self.frames if not frame.is_library), None)
        is_named = own is not None and not own.path.endswith("…")
        return own.place if own and is_named and own != self.kernel_frame else self.kernel_line

    @property
    def kernel_path(self) -> str | None:
        """The kernel's source file if a frame names it, else its name."""
        paths = (frame.path for frame in self.frames)
        return next((path for path in paths if path.endswith(f"/{self.kernel}.cpp")), self.kernel)


@functools.lru_cache(maxsize=4096)
def _wait_of(frames: tuple[Frame, ...]) -> tuple[WaitKind, str]:
    names = [frame.short_function for frame in frames]
    in_firmware = [frame for frame in frames if "firmware/" in frame.path]
    # Firmware calls a kernel through `_start` or `kernel_launch`, in a file whose name ends in k.
    in_kernel = any(not frame.is_library or re.search(r"risck\.cc", frame.path) for frame in frames)
    is_asserting = any(re.search(_CALLS[WaitKind.ASSERT], name) for name in names)
    if in_firmware and not in_kernel and not is_asserting:
        return WaitKind.FINISHED, names[0]
    for wait, calls in _CALLS.items():
        if name := next((name for name in names if re.search(calls, name)), None):
            return wait, name
    return WaitKind.RUNNING, names[0] if names else ""
