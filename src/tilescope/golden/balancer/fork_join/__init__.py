"""Fork-join buffering: where two paths split and meet in one epoch, the short one must hold what the long one
takes in before it yields anything.
"""

from tilescope.golden.balancer.fork_join.buffering import Buffering, NopRule

__all__ = ["Buffering", "NopRule"]
