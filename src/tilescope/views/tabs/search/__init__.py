"""The Search tab: advice, sweeps, bisection and tuning."""

from tilescope.views.tabs.search.tab import SearchTab

__all__ = ["SearchTab"]
