"""The Constraints tab."""

from tilescope.views.tabs.constraints.page import Constraints

__all__ = ["Constraints"]
