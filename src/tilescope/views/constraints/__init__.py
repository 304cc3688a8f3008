"""The Constraints tab."""

from tilescope.views.constraints.page import Constraints

__all__ = ["Constraints"]
