"""Op legality and L1 use, asked of the real ttnn on a mock device."""

from tilescope.constraints.answer import Answer
from tilescope.constraints.calls import snippet
from tilescope.constraints.chains import MNIST_MLP, ChainPlan, plan_chain
from tilescope.constraints.client import Ttnn
from tilescope.constraints.exploration import Exploration
from tilescope.constraints.from_ops import query_for_op
from tilescope.constraints.nearest import Variant, nearest_legal
from tilescope.constraints.query import Query

__all__ = [
    "MNIST_MLP",
    "Answer",
    "ChainPlan",
    "Exploration",
    "Query",
    "Ttnn",
    "Variant",
    "nearest_legal",
    "plan_chain",
    "query_for_op",
    "snippet",
]
