"""Tilescope: a debugging workbench for compilers of tile-grid accelerators."""

__version__ = "0.1.0"
