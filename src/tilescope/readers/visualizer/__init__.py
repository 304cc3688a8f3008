"""The `db.sqlite` that TT-NN writes for ttnn-visualizer."""

from tilescope.readers.visualizer.reader import READER

__all__ = ["READER"]
