"""Names in the source."""

import re
from collections import Counter

from tests.support import ROOT


def test_no_class_name_is_defined_twice():
    source = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("prepcli/**/*.py"))
    names = Counter(re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert "Step" in names
    assert [name for name, count in names.items() if count > 1] == []
