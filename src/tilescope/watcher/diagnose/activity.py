"""The verdict that the dumps of one run support, faults aside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from tilescope.chips.floorplans import FEWEST_WORKERS
from tilescope.model.status import Verdict
from tilescope.watcher.diagnose import patterns, progress, suspects
from tilescope.watcher.diagnose.classify import Classifier, JudgedCore
from tilescope.watcher.diagnose.finding import Finding, Paragraph
from tilescope.watcher.diagnose.progress import Stretch, Thresholds
from tilescope.watcher.diagnose.suspects import CoreGroup
from tilescope.watcher.diagnose.words import code, duration, place, places
from tilescope.watcher.parse.log import ABSENT, LoggedRun, ParsedLog
from tilescope.wording import count, listing

_TRIAGE = (
    "If the chip is still hung, run tt-metal's `tools/tt-triage.py` before a reset: it shows call stacks, "
    "buffer fill and semaphore values, which the log cannot."
)
_NARROW = "Cut the test down to this op, on fewer cores and one chip, with the program cache off."


class Activity:
    """Judges the dump at place `at` in a run against those before it."""

    def __init__(
        self, log: ParsedLog, run: LoggedRun, at: int, thresholds: Thresholds, op_names: Mapping[int, str]
    ) -> None:
        self._log, self._run, self._at = log, run, at
        self._thresholds, self._op_names = thresholds, op_names
        self._classifier = Classifier(log, run)
        self.readings = self._classifier.read(run.dumps[at])
        self._many_chips = len({reading.core.device for reading in self.readings}) > 1
        self._is_excerpt = len(self.readings) < FEWEST_WORKERS

    def finished(self) -> Finding:
        certain = "Certain: the log ends in a detach."
        found = self._new(Verdict.FINISHED, "The run closed its device normally.", certain)
        found.notes.append(f"Every wait in its {count(len(self._run.dumps), 'dump')} came to an end.")
        return found

    def finding(self) -> Finding:
        if paused := self._with_status("paused"):
            headline = (
                f"{_cores(paused).capitalize()} stopped at a `PAUSE()`. Press Enter in the program's console."
            )
            found = self._new(Verdict.WAITING, headline, "Certain: a pause is not a hang.")
            self._add_suspects(found, suspects.grouped(paused))
            return found
        active = self._with_status("active")
        if not active:
            return self._nothing_active()
        op = suspects.oldest_op(active)
        still = self._stretch(op)
        if self._moved_since(op):
            return self._running(op, None)
        if still.dumps > 1 or still.before is None:
            return self._stuck(op, still, still.verdict(self._thresholds) or Verdict.WAITING)
        for chip in sorted({reading.core.device for reading in active}, key=str) if self._many_chips else ():
            on_chip = [reading for reading in active if reading.core.device == chip]
            alone = progress.stretch(self._log, self._run, self._at, [r.number for r in on_chip])
            waits_for_peers = any(suspects.rank_of(p) == suspects.PEER for r in on_chip for p in r.processors)
            if alone.verdict(self._thresholds) == Verdict.HUNG and not waits_for_peers:
                found = self._stuck(suspects.oldest_op(on_chip), alone, Verdict.PROBABLY_HUNG, among=on_chip)
                found.confidence = f"Likely: chip {chip} has stood still while other chips have moved."
                return found
        return self._running(op, still)

    def _new(self, verdict: str, headline: str, confidence: str) -> Finding:
        return Finding(self._log, verdict, headline, confidence, run=self._run, dump=self._at)

    def _with_status(self, status: str) -> list[JudgedCore]:
        return [reading for reading in self.readings if reading.status == status]

    def _stretch(self, op: Sequence[JudgedCore]) -> Stretch:
        def belongs(core: int, state: int) -> bool:
            same_op = self._classifier.op(state) == op[0].op
            return same_op and self._classifier.judge(self._log.cores[core], state)[1] == "active"

        return progress.stretch(self._log, self._run, self._at, [reading.number for reading in op], belongs)

    def _moved_since(self, op: Sequence[JudgedCore]) -> bool:
        """A cut-off dump cannot show that nothing moved, but it can show that something did."""
        count = len(self._log.cores)
        now = self._run.dumps[self._at].by_core(count)
        for before, dump in pairwise(self._run.dumps[self._at :]):
            if not progress.follows(before, dump):
                break
            later = dump.by_core(count)
            later[dump.cores[-1:].tolist()] = ABSENT  # Its last record may lack its end.
            if any(later[r.number] not in (ABSENT, now[r.number]) for r in op):
                return True
        return False

    def _op_label(self, op: Sequence[JudgedCore]) -> str:
        name = self._op_names.get(op[0].op)
        return "" if not op[0].op else f"op {op[0].state.op_id}" + (f" ({code(name)})" if name else "")

    def _stuck(
        self,
        op: Sequence[JudgedCore],
        still: Stretch,
        verdict: str,
        among: Sequence[JudgedCore] | None = None,
    ) -> Finding:
        groups = suspects.suspects_and_victims(op, among or self.readings)
        first = groups[0]
        who = _cores(op) + (f" of {self._op_label(op)}" if self._op_label(op) else "")
        one = len(op) == 1
        if still.dumps > 1:
            span = duration(still.seconds) if still.seconds else count(still.dumps, "dump")
            headline = f"{who} {'has' if one else 'have'} not moved for {span}."
        else:
            headline = f"{who} {'is' if one else 'are'} {'waiting' if first.lead else 'running'}."
            verdict = verdict if first.lead else Verdict.RUNNING
        headline += f" Look {'' if one else 'first '}at {place(first.first.core, with_chip=self._many_chips)}"
        headline += (
            f", where {patterns.doing(first.lead, self._classifier.generation)}." if first.lead else "."
        )
        found = self._new(verdict, headline, self._confidence(verdict, still, op))
        self._add_times(found, still)
        self._add_suspects(found, groups)
        if (
            len(op) > 1
            and first.rank != suspects.NOC
            and len({reading.state.waypoints for reading in op}) == 1
        ):
            outside = ", or a core that this excerpt leaves out" if self._is_excerpt else ""
            found.notes.append(
                f"All {len(op)} look alike, so suspect the kernel's logic or arguments{outside}."
            )
        with_ring = [group for group in groups if group.first.state.ring]
        if any(not group.cleared_by for group in with_ring):
            ring = with_ring[0].first
            where, values = place(ring.core, with_chip=self._many_chips), ", ".join(ring.state.ring[:4])
            found.notes.append(f"The ring buffer of {where}, newest first: {code(values)}.")
        found.notes += self._worker_counts("Other workers")
        if verdict == Verdict.WAITING:
            found.next_steps.insert(0, "Compare with a dump 10 s or more later: the whole log will do.")
        steps = [*found.next_steps[:4], _TRIAGE, *([_NARROW] if len(found.next_steps) < 3 else [])]
        found.next_steps = sorted(steps, key=patterns.RESET.__eq__)  # A reset destroys the evidence.
        return found

    def _add_times(self, found: Finding, still: Stretch) -> None:
        if still.dumps > 1:
            found.since_s, found.unchanged_s = still.first.time_s, round(still.seconds, 3)
            start = "since" if still.before else "from the first dump that shows them,"
            found.notes.append(f"Unchanged {start} {still.first.label}, up to {still.last.label}.")

    def _add_suspects(self, found: Finding, groups: Sequence[CoreGroup]) -> None:
        dispatch = [group for group in groups if group.cleared_by == "dispatch"]
        for group in groups:
            (found.victims if group.cleared_by else found.suspects).extend(group.named())
            if group.cleared_by == "dispatch":
                continue
            text, checks = patterns.describe(group, self._classifier.generation)
            found.paragraphs.append(
                self._paragraph("victim" if group.cleared_by else "suspect", text, [group])
            )
            found.next_steps += [check for check in checks if check not in found.next_steps]
        if dispatch:
            codes = listing(dict.fromkeys(code(group.lead.waypoint) for group in dispatch if group.lead))
            text = f"Dispatch ({codes}) is only waiting for these workers to finish."
            found.paragraphs.append(self._paragraph("victim", text, dispatch))

    def _paragraph(self, role: str, text: str, groups: Sequence[CoreGroup]) -> Paragraph:
        cores = tuple(reading.core for group in groups for reading in group.readings)
        where = places(cores, with_chip=self._many_chips)
        lines = tuple((g.first.core.prefix + g.first.text).rstrip() for g in groups[:2])
        return Paragraph(
            role, f"{len(cores)} cores, {where}" if len(cores) > 2 else where, text, cores, lines
        )

    def _confidence(self, verdict: str, still: Stretch, op: Sequence[JudgedCore]) -> str:
        equal = count(still.dumps, "equal dump") + (
            f" over {duration(still.seconds)}" if still.seconds else ""
        )
        doubt = "one very long kernel" if op[0].op else "one very long kernel, or the same program in a loop,"
        limits = self._thresholds
        if verdict == Verdict.HUNG:
            return f"High: {equal}. Only {doubt} would look the same."
        if still.dumps > 1:
            degree = "Likely" if verdict == Verdict.PROBABLY_HUNG else "Low"
            return (
                f"{degree}: {equal}; {doubt} would look the same. "
                f"It counts as hung from {limits.hung_dumps} dumps and {limits.hung_seconds:g} s."
            )
        return "Low: one dump cannot prove a hang, since busy cores spend most of their time in waits too."

    def _worker_counts(self, title: str) -> list[str]:
        tally = Counter(r.status for r in self.readings if r.core.kind == "worker")
        words = {
            "finished": "finished",
            "preloaded": "waiting with the next op loaded",
            "unused": "never used",
            "infrastructure": "running dispatch",
        }
        parts = [f"{tally[status]:,} {text}" for status, text in words.items() if tally[status]]
        return [f"{title}: {listing(parts)}."] if parts else []

    def _running(self, op: Sequence[JudgedCore], still: Stretch | None) -> Finding:
        advanced = False
        if still and still.before:
            before = still.before.by_core(len(self._log.cores))
            then = [
                (r.state, self._log.states[int(before[r.number])]) for r in op if before[r.number] != ABSENT
            ]
            advanced = any(
                (a.op_id, a.kernel_ids, a.ring) != (b.op_id, b.kernel_ids, b.ring) for a, b in then
            )
        what = self._op_label(op) or "a program"
        found = self._new(
            Verdict.RUNNING,
            f"{what[0].upper()}{what[1:]} is running on {_cores(op)} and moved between the last two dumps.",
            "High: its op id, kernels or ring buffer changed, which is progress."
            if advanced
            else "Moderate: only waypoints changed, which shows life but not progress. A polling "
            "loop would too.",
        )
        if not advanced and still:
            since = progress.unchanged_since(self._log, self._run, self._at, [r.number for r in op])
            dumps = self._run.dumps

            def seems_hung(core: JudgedCore) -> bool:
                start = int(since[core.number])
                unchanged = Stretch(dumps[start], dumps[self._at], self._at - start + 1, None)
                return unchanged.verdict(self._thresholds) == Verdict.HUNG

            if long := list(filter(seems_hung, op)):
                where = places([reading.core for reading in long], with_chip=self._many_chips)
                found.notes.append(
                    f"{_cores(long).capitalize()} stayed the same for {self._thresholds.hung_seconds:g} s "
                    f"or more: {where}. That happens in "
                    "healthy ops too; if the op never ends, start there."
                )
        return found

    def _nothing_active(self) -> Finding:
        dispatch, preloaded = self._with_status("infrastructure"), self._with_status("preloaded")
        if not any(reading.status != "unknown" for reading in self.readings):
            return self._new(Verdict.UNKNOWN, "The core lines are cut off before their state.", "")
        busy = [r for r in dispatch if any(p.kind in ("dispatch_busy", "dispatch_jam") for p in r.processors)]
        workers = [r for r in self.readings if r.status != "infrastructure"]
        still = progress.stretch(self._log, self._run, self._at, [r.number for r in (*busy, *workers)])
        if (busy or preloaded) and (
            self._moved_since(busy + preloaded) or (still.dumps == 1 and still.before)
        ):
            headline = "The last dump fell between two ops, and cores have changed since the one before."
            return self._new(Verdict.RUNNING, headline, "Moderate: dispatch has work outstanding.")
        if busy and (still.dumps > 1 or not self._is_excerpt):
            return self._dispatch_stuck(busy, still)
        if self._is_excerpt:
            headline = f"No core in this excerpt of {len(self.readings)} is stuck or running a kernel."
            found = self._new(Verdict.IDLE, headline, "Low: the excerpt leaves out most of the chip.")
            found.next_steps.append("Open the whole dump, with every chip and its dispatch cores.")
        else:
            found = self._new(Verdict.IDLE, "No core is running a kernel.", "High, as of the last dump.")
            found.next_steps.append(
                "If the program hangs, look at the host (`py-spy dump`, `gdb`) or another chip."
            )
        if preloaded:
            op = self._op_label(preloaded) or "the next op"
            found.notes.append(
                f"{_cores(preloaded).capitalize()} loaded {op} and wait for its go signal. If that lasts, "
                "the op before it is stuck on a core that is not shown, or the signal was lost."
            )
        if any(p.kind == "dispatch_host" for r in dispatch for p in r.processors):
            found.notes.append(
                "The dispatcher is at `QRBW`: the completion queue is full, so the host has stopped "
                "reading results."
            )
        found.notes += self._worker_counts("Workers")
        return found

    def _dispatch_stuck(self, busy: Sequence[JudgedCore], still: Stretch) -> Finding:
        verdict = still.verdict(self._thresholds) or Verdict.WAITING
        lasting = f", and has been for {duration(still.seconds)}" if still.seconds else ""
        headline = f"No worker is running, yet the dispatcher is still waiting{lasting}."
        found = self._new(verdict, headline, self._confidence(verdict, still, busy))
        self._add_times(found, still)
        for group in suspects.grouped(busy):
            found.suspects += group.named()
            text = patterns.describe(group, self._classifier.generation)[0]
            found.paragraphs.append(self._paragraph("suspect", text, [group]))
        found.notes.append(
            "If that lasts, a completion or a go signal was lost, or dispatch itself has a bug."
        )
        found.next_steps = [
            _TRIAGE,
            "Try `TT_METAL_SLOW_DISPATCH_MODE=1`: if the hang goes, suspect dispatch.",
        ]
        return found


def _cores(readings: Sequence[JudgedCore]) -> str:
    return count(len(readings), "core")
