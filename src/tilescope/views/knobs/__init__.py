"""The knob editor, and chosen knobs as ipywidgets."""

from tilescope.views.knobs.editor import KnobEditor

__all__ = ["KnobEditor"]
