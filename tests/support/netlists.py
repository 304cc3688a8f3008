"""Small netlists for tests: one as text, and helpers that build others in memory."""

from tilescope.netlist import HOST, Block, Graph, Netlist, Op, Operand, Queue, Tm

DF = "Float16_b"

# `dense` makes 4x4 tiles on two cores, turned on their side. `tail` runs in a second epoch.
TWO_EPOCHS = """\
# A comment, as PyBuda starts with.
devices:
  arch: wormhole_b0

queues:
  x: {input: HOST, type: queue, entries: 8, grid_size: [1, 1], t: 1, mblock: [4, 8], ublock: [1, 1],
      df: Float16_b, target_device: 0, loc: dram, dram: [[0, 0x30000000]]}
  w: {input: HOST, type: ram, entries: 1, grid_size: [1, 1], t: 1, mblock: [8, 4], ublock: [1, 1],
      df: Bfp8_b, target_device: 0, loc: dram, dram: [[1, 0x30000000]]}
  e2e_act_0: {input: act, type: queue, entries: 4, grid_size: [1, 1], t: 1, mblock: [2, 1], ublock: [2, 4],
      df: Float16_b, target_device: 0, loc: dram, dram: [[2, 0x30000000]]}
  y: {input: tail, type: queue, entries: 8, grid_size: [1, 1], t: 1, mblock: [2, 1], ublock: [2, 4],
      df: Float16_b, target_device: 0, loc: host, host: [0x0]}

graphs:
  fwd_0_0_temporal_epoch_0:
    target_device: 0
    input_count: 4
    dense: {type: matmul, grid_loc: [1, 2], grid_size: [2, 1], inputs: [x, w], grid_transpose: true,
         t: 1, mblock: [1, 1], ublock: [2, 4], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b, Bfp8_b],
         out_df: Float16_b, intermed_df: Float32, acc_df: Float32, math_fidelity: HiFi2,
         attributes: {m_k: 2, min_buffer_input: 0, u_kt: 4}}
    act: {type: fused_op, grid_loc: [0, 0], grid_size: [1, 1], inputs: [dense, dense],
         t: 1, mblock: [2, 1], ublock: [2, 4], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b, Float16_b],
         out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: HiFi3,
         input_1_tms: [transpose], attributes: {fused_op_id: 0}}
  fwd_0_1_temporal_epoch_1:
    target_device: 0
    input_count: 4
    tail: {type: nop, grid_loc: [0, 0], grid_size: [1, 1], inputs: [e2e_act_0], untilize_output: true,
         t: 1, mblock: [2, 1], ublock: [2, 4], buf_size_mb: 2, ublock_order: r, in_df: [Float16_b],
         out_df: Float16_b, intermed_df: Float16_b, acc_df: Float16_b, math_fidelity: LoFi}

programs:
  - run_fwd_0:
    - loop: 1
    -   allocate_queue: [e2e_act_0]
    -   execute: {graph_name: fwd_0_0_temporal_epoch_0, queue_settings: {
               x: {prologue: false}, w: {prologue: True}} }
    -   execute: {graph_name: fwd_0_1_temporal_epoch_1, queue_settings: {e2e_act_0: {prologue: false}} }
    - endloop

fused_ops:
  0:
    inputs: 2
    intermediates: 0
    schedules:
      -
        - sum: {type: add, inputs: [input0, input1], mblock: [2, 1], ublock: [2, 4], output: dest}
        - grow: {type: exp, inputs: [dest], mblock: [2, 1], ublock: [2, 4], output: output}
"""


def op(name, kind, *inputs, t=1, rows=1, cols=1, **fields):
    """An op on one core whose micro blocks are single tiles. An input is a name, or a name and its TMs."""
    operands = [
        Operand(each, DF) if isinstance(each, str) else Operand(each[0], DF, each[1:]) for each in inputs
    ]
    return Op(name, kind, operands, (1, 1), Block(t, rows, cols, 1, 1), **fields)


def one_epoch(*ops, inputs=1, queues=()):
    """The ops along the rows of a Wormhole, with a queue `x` shaped like the first."""
    for index, each in enumerate(ops):
        each.loc = divmod(index, 8)
    queues = [Queue("x", HOST, (1, 1), ops[0].block, DF), *queues]
    graph = Graph("fwd_0_0_temporal_epoch_0", 0, list(ops), inputs)
    return Netlist("wormhole_b0", {queue.name: queue for queue in queues}, [graph])


def fork_join(blocks=8, inputs=1):
    """`gather` needs all of `fork`'s one-tile blocks before `join` can take the first."""
    return one_epoch(
        op("fork", "exp", "x", t=blocks),
        op("gather", "nop", ("fork", Tm("vstack", blocks)), rows=blocks),
        op("join", "add", "fork", ("gather", Tm("vslice", blocks)), t=blocks),
        inputs=inputs,
    )
