"""Gather a run's faults from the console and the log, and put each into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilescope.chips.floorplans import WORMHOLE_VIRTUAL_ORIGIN
from tilescope.watcher.diagnose.classify import JudgedCore, file_name
from tilescope.watcher.diagnose.words import code
from tilescope.watcher.parse.console import Details, Fault, distinct
from tilescope.watcher.parse.log import LoggedRun, ParsedLog
from tilescope.watcher.parse.status import Core, squeeze
from tilescope.wording import count

_BARRIERS = {
    "reads flushed": "noc_async_read_barrier",
    "non-posted writes sent": "noc_async_write_barrier",
    "non-posted atomics flushed": "noc_async_atomic_barrier",
    "posted writes sent": "noc_async_posted_writes_flushed",
}
_ADDRESS = "Check the address and size against the buffer, and the runtime arguments they come from."
_TARGET = (
    "Check the target's coordinates: logical ones passed for NoC ones, or a wrong argument, are typical."
)
_RECTANGLE = (
    "Check the corners of the multicast: both workers, in one coordinate system, and swapped on NoC 1."
)
_NOC_REASONS = {
    "underflow": ("The address lies below that memory.", _ADDRESS),
    "address overflow": ("The transfer runs past the end of that memory.", _ADDRESS),
    "mailboxes": ("That would overwrite the firmware's mailboxes.", _ADDRESS),
    "zero length": ("Its length is zero.", "Skip the transfer when its size is zero, and find why it is."),
    "did not map": ("There is no tile at those coordinates.", _TARGET),
    "non-worker": ("A corner of the rectangle is not a worker.", _RECTANGLE),
    "invalid range": ("The corners are in the wrong order for that NoC.", _RECTANGLE),
    "mixing virtual": ("The corners are in different coordinate systems.", _RECTANGLE),
    "align": (
        "The two addresses are not aligned alike.",
        "Align both ends to 16 bytes; reads from DRAM or PCIe need 32 on Wormhole and 64 on Blackhole.",
    ),
    "inline dw": ("One-word inline writes cannot go to DRAM.", "Use `noc_async_write` for DRAM."),
    "linked": ("It falls inside a chain of linked multicasts.", "End the linked chain before any unicast."),
    "circular buffer": (
        "The transfer runs past the end of its circular buffer.",
        "Compare the transfer's size with the buffer's page size and the pages reserved.",
    ),
    "corrupted": ("The watcher's own record was overwritten.", "Look for a stray write to low L1 addresses."),
}
_STRAY = (
    "Look for an uninitialised or zero address in the kernels that write to this core; it may be a victim."
)
_TRACE_REPLAY = "If a trace was being replayed, update tt-metal: until June 2026 that raised a false alarm."
_ASSERT_IN_FIRMWARE = (
    "`NKFW` puts that line in the firmware's closing check: the kernel ended with NoC traffic in flight."
)
_ASSERT_IN_KERNEL = (
    "The watcher does not report the file, so the line may be in a header that the kernel includes."
)
_WHOLE_MESSAGE = "Give the console's lines just above that one, unedited: they name the core and the cause."
_FILLER, _FILLER_CARRIED = 0xBEEF, 0xBEF0
"""Under the watcher, the upper half of a runtime argument that was not set; and that with an offset added."""
_PLAIN = {
    "l1_overflow": ("reached past the end of L1", _ADDRESS),
    "transaction_id": (
        "used a NoC transaction id that is too large",
        "Keep transaction ids within the maximum.",
    ),
    "runtime_args": (
        "read a runtime argument that was never set",
        "Compare the arguments the host sets for this core with the indices the kernel reads.",
    ),
    "command_buffer": (
        "found a NoC command buffer still set up by the kernel before",
        "Look at the previous kernel on this core: it must clear transaction ids and packet tags "
        "before it ends.",
    ),
    "hardware": ("took a hardware fault", "Look the PC up in the kernel's ELF file (kernel_elf_paths.txt)."),
    "corruption": ("had memory overwritten that no kernel should touch", _STRAY),
    "link_down": (
        "lost its Ethernet link",
        "Check the cable and the chip at the far end, then reset the boards.",
    ),
    "host_address": ("gave the device a bad address or coordinate", "Check the host's read or write call."),
    "timeout": (
        "gave up waiting for the device",
        "Run with `TT_METAL_WATCHER=10` to see which core is stuck.",
    ),
    "unknown": ("made the watcher stop the device", _WHOLE_MESSAGE),
    "dispatch": ("found its command stream damaged", _STRAY),
    "unreported": (
        "stopped the watcher in the middle of its line",
        "Add the program's console output: the text of a fault goes there and not into the log.",
    ),
}


def gather(
    log: ParsedLog, run: LoggedRun | None, printed: Sequence[Fault], readings: Sequence[JudgedCore]
) -> list[Fault]:
    """The console's faults, completed from the log, and those that only the log shows."""
    faults = list(printed)
    for reading in readings:
        faults += [
            Fault("dispatch", reading.core, p.name, p.waypoint, p.kernel, reading.core.prefix + reading.text)
            for p in reading.processors
            if p.kind == "fault"
        ]
    for (device, _), use in run.stacks.items() if run else ():
        if use.remark:
            virtual = use.noc if use.noc and use.noc[0] >= WORMHOLE_VIRTUAL_ORIGIN else None
            core = Core(device, "worker", None, virtual, None if virtual else use.noc)
            sizes: Details = (
                {"used": use.size_bytes - use.free_bytes, "size": use.size_bytes} if use.size_bytes else {}
            )
            sizes = sizes or ({"free": use.free_bytes} if use.free_bytes else {})
            kind = "stack_overflow" if use.remark == "overflow" else "stack_near"
            faults.append(Fault(kind, core, use.processor, None, use.kernel, details=sizes))
    for (chip, at), events in run.retrainings.items() if run else ():
        if events:
            faults.append(Fault("retraining", Core(chip, "ethernet", None, at), details={"events": events}))
    if run and run.cut_by_detach is not None and not any(not f.kind.startswith("stack") for f in printed):
        faults.append(Fault("unreported", log.cores[run.cut_by_detach]))
    return distinct([_completed(fault, log, readings) for fault in faults])


def _completed(fault: Fault, log: ParsedLog, readings: Sequence[JudgedCore]) -> Fault:
    core = fault.core
    same = [
        known
        for known in log.cores
        if (core.device is None or known.device in (None, core.device))
        and (
            (known.kind, known.logical) == (core.kind, core.logical)
            if core.logical
            else core.noc is not None and core.noc in (known.virtual, known.physical)
        )
    ]
    if len(same) == 1:
        core = same[0] if same[0].device is not None else core
    elif (
        not core.logical
        and core.kind == "worker"
        and core.virtual
        and min(core.virtual) >= WORMHOLE_VIRTUAL_ORIGIN
    ):
        x, y = (n - WORMHOLE_VIRTUAL_ORIGIN for n in core.virtual)
        core = replace(core, logical=(x, y))
    fault = replace(fault, core=core)
    # Only a record with the fault's own waypoints is known to be of the same kernel.
    for reading in readings:
        if reading.core == core and fault.waypoints and reading.state.waypoints == fault.waypoints:
            named = next((p.kernel for p in reading.processors if p.name == fault.processor), None)
            return replace(fault, kernel=fault.kernel or named, ring=fault.ring or reading.state.ring)
    return fault


def describe(fault: Fault) -> tuple[str, str, list[str]]:
    """What the processor did, more about it, and what to check."""
    details = fault.details
    kernel = code(file_name(fault.kernel)) if fault.kernel else "the kernel"
    if fault.is_headline_only and not details:
        deeds = {"assert": "tripped one of the watcher's asserts", "noc": "made a bad NoC transfer"}
        more = "tt-metal prints this line for several kinds of fault, and the text does not say which."
        return deeds.get(fault.kind, _PLAIN["unknown"][0]), more, [_WHOLE_MESSAGE]
    if unset := _unset_argument(fault, kernel):
        return unset
    if fault.kind == "noc":
        return _bad_transfer(fault)
    if fault.kind == "assert":
        did = "tripped an assert" + (f" on line {details['line']}" if "line" in details else "")
        if fault.waypoint == "NKFW":
            check = f"End {kernel} with the barriers it needs, and check any multicast's `num_dests`."
            return did, _ASSERT_IN_FIRMWARE, [check]
        check = f"Look for an `ASSERT` on that line of {kernel}, and then of the headers it includes."
        return did, _ASSERT_IN_KERNEL, [check]
    if fault.kind == "missing_barrier":
        barrier = next(
            (known for known in _BARRIERS if squeeze(known) == squeeze(str(details.get("barrier")))), ""
        )
        call = code(f"{_BARRIERS[barrier]}()") if barrier in _BARRIERS else "the matching barrier"
        more = (
            f"It returned without waiting for {code(barrier or 'its transfers')}, which can race with the "
            "next kernel."
        )
        return "left NoC traffic unfinished", more, [f"Call {call} at the end of {kernel}."]
    if fault.kind.startswith("stack"):
        use = f"It used {details['used']} of {details['size']} bytes. " if "size" in details else ""
        use = f"It left {details['free']} bytes free. " if "free" in details else use
        check = f"Shrink the locals and call depth of {kernel}."
        if fault.kind == "stack_near":
            return "came close to overflowing its stack", f"{use}That is a warning, not a fault.", [check]
        more = f"{use}True use may be higher, and anything it did since is suspect."
        return "overflowed its stack", more, [check]
    if fault.kind == "retraining":
        did = f"retrained its link {count(int(str(details.get('events', 1))), 'time')}"
        check = "Check the cable of the link that retrained."
        return did, "An unsteady link can stall a collective.", [check]
    did, advice = _PLAIN[fault.kind]
    false_alarm = [_TRACE_REPLAY] if "unexpected run state" in fault.message else []
    return did, f"The message: {code(fault.message[:300])}" if fault.message else "", [*false_alarm, advice]


def _unset_argument(fault: Fault, kernel: str) -> tuple[str, str, list[str]] | None:
    """The watcher's own reason, such as alignment, is then only what the filler happened to break."""
    for name in ("address", "local_address", "length"):
        value = fault.details.get(name, 0)
        number = int(value, 16) if isinstance(value, str) else value if isinstance(value, int) else 0
        upper_half = number >> 16 & 0xFFFF
        if upper_half in (_FILLER, _FILLER_CARRIED):
            did = "used" if upper_half == _FILLER else "probably used"
            more = (
                f"Its {name.replace('_', ' ')} is {code(f'{number:#x}')}, and under the watcher an argument "
                "that the host did not set reads as `0xBEEF....`. The watcher's own reason is incidental."
            )
            check = (
                f"Look for a runtime argument that was never set: give arguments to every core that {kernel} "
                "covers, idle ones too, and check the index that it reads."
            )
            return f"{did} a runtime argument that was never set", more, [check]
    return None


def _bad_transfer(fault: Fault) -> tuple[str, str, list[str]]:
    details = fault.details
    did = f"made a bad NoC {str(details.get('transfer', 'transfer')).removeprefix('unicast').strip()}"
    facts = [count(int(str(details["length"])), "byte")] if "length" in details else []
    if "noc" in details:
        facts.append(f"on NoC {details['noc']}")
    if isinstance(target := details.get("target"), tuple):
        end = details.get("target_end")
        kind = f"{details['target_kind']} " if details.get("target_kind", "Unknown") != "Unknown" else ""
        span = f" to {end[0]}-{end[1]}" if isinstance(end, tuple) else ""
        facts.append(f"target {kind}{target[0]}-{target[1]}{span}")
    facts += [
        f"{key.replace('_', ' ')} {code(details[key])}"
        for key in ("address", "local_address")
        if key in details
    ]
    reason = str(details.get("reason", "zero length" if details.get("length") == 0 else ""))
    if not reason and isinstance(target, tuple) and "target_kind" not in details and max(target) > 31:
        reason = "did not map"
    fallback = (f"The watcher says: {code(reason)}." if reason else "", f"{_TARGET} {_ADDRESS}")
    if not reason and target is None:
        fallback = "This text does not say what was wrong with it.", _ADDRESS
    meaning, check = next(
        (words for key, words in _NOC_REASONS.items() if squeeze(key) in squeeze(reason)), fallback
    )
    end_at_fault = " The local end is at fault." if reason.startswith("Local") else ""
    more = f"{meaning}{end_at_fault}" + (f" Details: {', '.join(facts)}." if facts else "")
    if fault.kernel and "impl/dispatch/" in fault.kernel:
        more += (
            " This is a dispatch core, so the cause may be the command it was given, or a kernel that "
            "overwrote it."
        )
    return did, more.strip(), [check]
