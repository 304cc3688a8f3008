"""The knob editor, and chosen knobs as ipywidgets."""

from tilescope.views.shell.knobs.editor import KnobEditor

__all__ = ["KnobEditor"]
