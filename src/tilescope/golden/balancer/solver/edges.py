"""Which of a consumer's models can read an edge straight from a producer that is streamed in a given way."""

from __future__ import annotations

from tilescope.golden.balancer.op_models import Legal, Mask, OpModel
from tilescope.golden.balancer.streaming import Stream, arriving_shape, one_divides_other
from tilescope.golden.balancer.work import Work


def accepting(consumer: Legal, port: int, made: Stream) -> Mask:
    if (port, made) not in consumer.accepting:
        consumer.accepting[port, made] = consumer.where(
            lambda model: can_read(consumer.work, model, port, made)
        )
    return consumer.accepting[port, made]


def can_read(work: Work, model: OpModel, port: int, made: Stream) -> bool:
    if made.factor == 1:
        return True
    source = work.inputs[port]
    arriving = made.transposed() if source.is_transposed else made
    # The axis of the consumer's output that a matmul's operand has no part in.
    unrelated = "cr"[port] if work.is_product and port < 2 else ""
    if model.stream.factor > 1:
        if model.stream != arriving or arriving.direction == unrelated:
            return False
    else:
        cores = model.grid[arriving.direction == "c"]
        is_shared_out = arriving.direction == unrelated or one_divides_other(arriving.factor, cores)
        if made.direction != source.order or not is_shared_out:
            return False
    return _keeps_order(work, model, port, made, arriving.direction)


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
