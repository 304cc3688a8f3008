"""Read tt-metal's watcher logs and console output, and say which core to look at.

As attributes, `parse` and `diagnose` are the functions. The folders of those names are reached by
`from tilescope.watcher.parse import ...`.
"""

from tilescope.watcher.diagnose.diagnosis import diagnose
from tilescope.watcher.diagnose.finding import Finding
from tilescope.watcher.diagnose.progress import Thresholds
from tilescope.watcher.diagnose.waypoints import explain
from tilescope.watcher.follow import Follower, FollowState
from tilescope.watcher.log import WatcherLog
from tilescope.watcher.sources import parse, read

__all__ = [
    "Finding",
    "FollowState",
    "Follower",
    "Thresholds",
    "WatcherLog",
    "diagnose",
    "explain",
    "parse",
    "read",
]
