"""Keeping every op's remaining models in step with its neighbours', while a policy chooses op by op.

The rules of streaming are cheap, so they are kept for all models at once, as sets. The limits on pipes take
a trace of every tile, so they are checked only for a model that a policy is about to take.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.network import EdgeEnds
from tilescope.golden.balancer.op_models import Legal, Mask, OpModel
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.solver import limits
from tilescope.golden.balancer.solver.edges import accepting

Dropped = tuple[tuple[Mask, str], ...]
"""Models that an op has lost, each set with the reason."""

_LOOKAHEAD = 2
"""How many consumers deep the pipes of a choice are checked."""


class ModelChoices(NamedTuple):
    """The models that an op may still take. Like ops in like surroundings have equal options."""

    legal: Legal
    mask: Mask

    @property
    def models(self) -> Iterator[OpModel]:
        return self.legal.among(self.mask)


Pick = Callable[[ModelChoices], OpModel]


class _Tie(NamedTuple):
    """One end of an edge."""

    link: EdgeEnds
    other: str
    pairs: tuple[tuple[Mask, Mask], ...]
    """Each set of this op's models, with the other's that go with it."""


class Solver:
    def __init__(
        self,
        rules: Rules,
        cuts: frozenset[EdgeEnds],
        placed: Mapping[str, OpModel],
        on_cut: Callable[[EdgeEnds], None],
    ):
        """`placed` has the ops of earlier epochs. `on_cut` may raise, to forbid cutting an edge."""
        self._rules, self._placed, self._on_cut = rules, placed, on_cut
        self._ties: dict[str, list[_Tie]] = {}
        self._repeats: set[EdgeEnds] = set()
        """Of several edges between the same two ops, only the first counts towards the limits."""
        self._looked_ahead: set[tuple[str | OpModel | None, ...]] = set()
        """Choices, each with its producers' models, that left the consumers a way in any trial."""
        self.cuts = cuts
        self.tasks: dict[str, PlacementTask] = {}
        self.remaining: dict[str, Mask] = {}
        self.dropped: dict[str, Dropped] = {}
        self.chosen: dict[str, OpModel] = {}
        self.overloaded: dict[str, str] = {}
        """Ops for which no model kept to the limits, each with what its choice exceeds."""

    def trial(self) -> Solver:
        """A copy to make choices in. No more ops can be added to either."""
        other = copy.copy(self)
        other.remaining, other.dropped = dict(self.remaining), dict(self.dropped)
        other.chosen, other.overloaded = dict(self.chosen), dict(self.overloaded)
        return other

    def add(self, task: PlacementTask) -> EdgeEnds | None:
        """Producers come first. If no pair of models satisfies one of its edges, that edge is returned."""
        name = task.name
        self.tasks[name], self.remaining[name], self.dropped[name], self._ties[name] = (
            task,
            task.allowed,
            (),
            [],
        )
        for at, link in enumerate(task.inputs):
            if any(other.producer == link.producer for other in task.inputs[:at]):
                self._repeats.add(link)
            if link.producer in self.tasks and link not in self.cuts:
                forward, backward = _pairs(self.tasks[link.producer].legal, task.legal, link.port)
                self._ties[link.producer].append(_Tie(link, name, forward))
                self._ties[name].append(_Tie(link, link.producer, backward))
                if self._spread({each: self.remaining[each] for each in (name, link.producer)}):
                    return link
        return None

    def options(self, name: str) -> ModelChoices:
        return ModelChoices(self.tasks[name].legal, self.remaining[name])

    def prefer(self, name: str, wanted: Mask, reason: str) -> None:
        """Drop an op's other models, unless that would leave it or any other op with none."""
        before = self.remaining[name]
        if before & wanted and before & ~wanted and not self._spread({name: before & wanted}):
            self.dropped[name] += ((before & ~wanted, reason),)

    def prefer_equal_heights(self, link: EdgeEnds) -> None:
        """Tie each model at one end of an edge to those as tall at the other, if any such pair is left."""
        ends = link.producer, link.consumer
        before = {name: self._ties[name] for name in ends}
        for name, other in (ends, ends[::-1]):
            own, others = self.tasks[name].legal, self.tasks[other].legal
            self._ties[name] = [
                tie._replace(pairs=_of_equal_height(tie.pairs, own, others)) if tie.link == link else tie
                for tie in before[name]
            ]
        if self._spread({name: self.remaining[name] for name in ends}):
            self._ties.update(before)

    def choose(self, name: str, pick: Pick) -> OpModel:
        """Give an op the model that `pick` likes best of those that work, cutting edges if none does."""
        model = self.try_to_choose(name, pick) or self.try_to_choose(name, pick, lookahead=0)
        if model is None:
            for link in self.tasks[name].inputs:
                if link.producer in self.tasks and link not in self.cuts:
                    self._cut(link)
            model = self.try_to_choose(name, pick) or self.try_to_choose(name, pick, lookahead=0)
        if model is None:
            model = pick(self.options(name))
            if trouble := self._pipe_trouble(name, {name: model}, 0):
                self.overloaded[name] = trouble
            self.force(name, model)
        return model

    def try_to_choose(
        self, name: str, pick: Callable[[ModelChoices], OpModel | None], lookahead: int = _LOOKAHEAD
    ) -> OpModel | None:
        legal, mask = self.options(name)
        refused: list[tuple[Mask, str]] = []
        producers = [self.chosen.get(link.producer) for link in self.tasks[name].inputs]
        while mask and (model := pick(ModelChoices(legal, mask))):
            choice = name, model, *producers
            trouble = self._pipe_trouble(
                name, {name: model}, 0 if choice in self._looked_ahead else lookahead
            )
            if not trouble and (link := self._spread({name: model.bit})):
                trouble = f"it would leave no way to stream from {link.producer} to {link.consumer}"
            if not trouble:
                if lookahead:
                    self._looked_ahead.add(choice)
                self.chosen[name] = model
                self.dropped[name] += tuple(refused)
                return model
            refused.append((model.bit, trouble))
            mask ^= model.bit
        return None

    def force(self, name: str, model: OpModel) -> None:
        while link := self._spread({name: model.bit}):
            self._cut(link)
        self.chosen[name] = model

    def _cut(self, link: EdgeEnds) -> None:
        self._on_cut(link)
        self.cuts |= {link}

    def _spread(self, narrowed: dict[str, Mask]) -> EdgeEnds | None:
        """Narrow these ops and whichever others must follow. If an edge has no pair left, nothing changes."""
        remaining, lost, pending = self.remaining, [], list(narrowed)
        while pending:
            name = pending.pop()
            own = narrowed[name]
            for link, other, pairs in self._ties[name]:
                unmatched = before = narrowed.get(other) or remaining[other]
                for ours, theirs in pairs:
                    if ours & own and not (unmatched := unmatched & ~theirs):
                        break
                if not unmatched or link in self.cuts:
                    continue
                if unmatched == before:
                    return link
                narrowed[other] = before ^ unmatched
                lost.append((other, unmatched, name))
                pending.append(other)
        remaining.update(narrowed)
        for other, mask, name in lost:
            self.dropped[other] += ((mask, f"its blocks suit no model that {name} has left"),)
        return None

    def _pipe_trouble(self, name: str, assumed: dict[str, OpModel], lookahead: int) -> str:
        """Why the model assumed for this op would overload a core: its own, a producer's or a consumer's."""
        task, model = self.tasks[name], assumed[name]
        direct, queued, senders = [], [], [name]
        for link in task.inputs:
            made = (
                assumed.get(link.producer)
                or self.chosen.get(link.producer)
                or self._placed.get(link.producer)
            )
            if made is None:
                continue
            if link.producer not in self.tasks or link in self.cuts:
                queued.append((made, model, task.work.inputs[link.port], link.port))
            elif link.producer not in senders:
                direct.append((made, model, task.work.inputs[link.port], link.port))
                senders.append(link.producer)
        if trouble := limits.receiving_trouble(task, model, direct, queued, self._rules):
            return f"{name} {trouble}"
        for sender in senders:
            if trouble := self._sending_trouble(sender, assumed):
                return f"{sender} {trouble}"
        for link in task.readers if lookahead else ():
            is_direct = link.consumer in self.tasks and link not in self.cuts
            if is_direct and (trouble := self._reader_trouble(link, assumed, lookahead - 1)):
                return trouble
        return ""

    def _reader_trouble(self, link: EdgeEnds, assumed: dict[str, OpModel], lookahead: int) -> str:
        """Empty as soon as one of the consumer's models works, and otherwise what the first ran into."""
        legal, mask = self.options(link.consumer)
        for other in self.tasks[link.consumer].inputs:
            if other.producer in assumed and other not in self.cuts:
                mask &= accepting(legal, other.port, assumed[other.producer].stream)
        first = ""
        for model in legal.among(mask):
            trouble = self._pipe_trouble(link.consumer, {**assumed, link.consumer: model}, lookahead)
            if not trouble:
                return ""
            first = first or trouble
        return first or f"its blocks suit no model that {link.consumer} has left"

    def _sending_trouble(self, name: str, assumed: dict[str, OpModel]) -> str:
        task, model = self.tasks[name], assumed.get(name) or self.chosen[name]
        sent, other_streams = [], int(task.work.to_host)
        for link in task.readers:
            reader = self.tasks.get(link.consumer)
            if reader is None or link in self.cuts:
                other_streams += 1
            elif link in self._repeats:
                continue
            elif taken := assumed.get(link.consumer) or self.chosen.get(link.consumer):
                sent.append((model, taken, reader.work.inputs[link.port], link.port))
            else:
                smallest = reader.legal.first(self.remaining[link.consumer])
                other_streams += -(-smallest.intakes[link.port].cores // model.cores)
        return limits.sending_trouble(model, sent, other_streams, self._rules)


Pairs = tuple[tuple[Mask, Mask], ...]


@lru_cache(maxsize=256)
def _of_equal_height(pairs: Pairs, own: Legal, others: Legal) -> Pairs:
    heights = [(models, others.by_rows.get(rows, 0)) for rows, models in own.by_rows.items()]
    narrowed = ((ours & tall, theirs & as_tall) for ours, theirs in pairs for tall, as_tall in heights)
    return tuple(pair for pair in narrowed if all(pair))


@lru_cache(maxsize=256)
def _pairs(producer: Legal, consumer: Legal, port: int) -> tuple[Pairs, Pairs]:
    """From the producer's end, and from the consumer's."""
    pairs = [(mask, accepting(consumer, port, stream)) for stream, mask in producer.by_stream.items()]
    return tuple(pairs), tuple((theirs, ours) for ours, theirs in pairs if theirs)
