"""The earlier import path of `tilescope.io.files` and `tilescope.io.text`."""

from tilescope.io.files import file_digest, replacing, shipped, write_atomic, write_json
from tilescope.io.text import decode_text, read_text

__all__ = ["decode_text", "file_digest", "read_text", "replacing", "shipped", "write_atomic", "write_json"]
