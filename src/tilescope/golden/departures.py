"""The mark of a note on which a compile here parts from PyBuda's."""


class Departure(str):
    """A note that PyBuda would fail or do otherwise. A run with one claims no agreement with PyBuda."""
