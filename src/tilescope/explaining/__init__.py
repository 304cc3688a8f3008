"""One way in for any failure: files, a run or pasted text in, and an explanation out."""

from tilescope.explaining.explanation import Explanation, problem_rows, tells_of_failure
from tilescope.explaining.reading import explain

__all__ = ["Explanation", "explain", "problem_rows", "tells_of_failure"]
