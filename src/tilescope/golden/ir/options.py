"""The base of what a pass reads from the knobs."""


class PassOptions:
    """A subclass reads its knobs into attributes. Equal attributes make equal keys for the cached passes."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))
