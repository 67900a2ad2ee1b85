"""The names that the reference documents are importable from `resight`."""

import re

from helpers import REPOSITORY_ROOT

import resight


def test_documented_result_types_are_exported():
    reference = (REPOSITORY_ROOT / "docs/reference.md").read_text("utf-8")
    return_cells = re.findall(r"^\| \[?`\w+\(.*?\|(.*)\|$", reference, re.MULTILINE)
    type_names = set(re.findall(r"`([A-Z][a-z]\w*)`", " ".join(return_cells)))
    assert {"SearchResult", "Hit", "Calibration", "Reproduced"} <= type_names
    assert type_names <= set(resight.__all__)
    for name in type_names:
        assert isinstance(getattr(resight, name), type), name
