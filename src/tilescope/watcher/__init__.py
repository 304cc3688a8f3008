"""Read tt-metal's watcher logs and console output, and say which core to look at."""

from tilescope.watcher.diagnosis import diagnose
from tilescope.watcher.finding import Finding
from tilescope.watcher.follow import Follower, FollowState
from tilescope.watcher.log import WatcherLog
from tilescope.watcher.progress import Thresholds
from tilescope.watcher.sources import parse, read
from tilescope.watcher.waypoints import explain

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
