"""Documented expressions that must type-check. mypy reads this file; nothing runs it."""

from typing import assert_type

import resight


def check_result_types() -> None:
    assert_type(resight.evaluate("market1501/").rank1, float)
    assert_type(resight.evaluate("masks/").iou, float)
    result = assert_type(resight.search("query.jpg", "crops/"), resight.SearchResult)
    assert_type(result[0], resight.Hit)
    assert_type(result[:3], tuple[resight.Hit, ...])
    assert_type(resight.search(result[0], "my-gallery"), resight.SearchResult)
