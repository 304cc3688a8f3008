"""A class's name says what it is, so no two in the source share one."""

import re
from collections import Counter
from pathlib import Path

import tilescope as ts


def test_no_two_classes_have_one_name():
    texts = (path.read_text(encoding="utf-8") for path in Path(ts.__file__).parent.rglob("*.py"))
    counts = Counter(name for text in texts for name in re.findall(r"^class (\w+)", text, re.MULTILINE))
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1] == []
