"""The Watcher tab. Its heatmap and timeline draw any states of cores over time."""
