"""Which of a consumer's models can read an edge straight from a producer that is streamed in a given way."""

from __future__ import annotations

from tilescope.golden.balancer.op_models import Legal, Mask, OpModel
from tilescope.golden.balancer.streaming import Stream, arriving_shape, one_divides_other
from tilescope.golden.balancer.work import Work


def accepting(consumer: Legal, port: int, made: Stream) -> Mask:
    if (port, made) not in consumer.accepting:
        work, by_stream = consumer.work, consumer.by_stream.items()
        mask = sum(models for stream, models in by_stream if _streams_agree(work, port, made, stream))
        if made.factor > 1:
            mask = sum(model.bit for model in consumer.among(mask) if _can_read(work, model, port, made))
        consumer.accepting[port, made] = mask
    return consumer.accepting[port, made]


def _arriving(work: Work, port: int, made: Stream) -> Stream:
    return made.transposed() if work.inputs[port].is_transposed else made


def _unrelated_axis(work: Work, port: int) -> str:
    """The axis of the consumer's output that a matmul's operand has no part in."""
    return "cr"[port] if (work.is_product or work.is_sparse) and port < 2 else ""


def _streams_agree(work: Work, port: int, made: Stream, stream: Stream) -> bool:
    source = work.inputs[port]
    if source.needs_interleaving:
        return (made.interleaved or made.factor == 1) and made[:2] == stream[:2]
    if made.factor == 1:
        # PyBuda has seen it hang when a product streams what a sparse matmul gives all at once.
        return stream.factor == 1 or not (source.taps and work.is_product)
    if stream.factor == 1:
        return made.direction == source.order
    arriving = _arriving(work, port, made)
    if work.is_sparse:
        # Its slices of rows have nothing to do with those of the activations.
        return stream.cols == arriving.cols
    return stream == arriving and arriving.direction != _unrelated_axis(work, port)


def _can_read(work: Work, model: OpModel, port: int, made: Stream) -> bool:
    direction = _arriving(work, port, made).direction
    is_stacked = model.stream.factor == 1 and direction != _unrelated_axis(work, port)
    if is_stacked and not one_divides_other(made.factor, model.grid[direction == "c"]):
        return False
    return _keeps_order(work, model, port, made, direction)


def _keeps_order(work: Work, model: OpModel, port: int, made: Stream, direction: str) -> bool:
    """A slice must hold whole micro blocks, and they must come in the order in which the consumer reads."""
    source, block = work.inputs[port], model.intakes[port].block
    _, rows, cols = arriving_shape(made, source)
    if rows % block.ublock_rt or cols % block.ublock_ct:
        return False
    if direction == source.order and not work.is_product:
        return True
    if source.order == "r":
        return rows == block.ublock_rt or cols == block.cols * model.grid[1]
    return cols == block.ublock_ct or rows == block.rows * model.grid[0]
