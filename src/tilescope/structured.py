"""The earlier import path of `tilescope.io.structured`."""

from tilescope.io.structured import MAX_ALIASED_VALUES, MAX_DEPTH, Section, load_json, load_yaml

__all__ = ["MAX_ALIASED_VALUES", "MAX_DEPTH", "Section", "load_json", "load_yaml"]
