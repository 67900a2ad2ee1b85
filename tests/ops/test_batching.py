import threading

import pytest

from resight.ops.batching import map_parallel


@pytest.mark.parametrize("item_count", [0, 1, 2, 50])
def test_map_parallel_keeps_order(item_count):
    assert list(map_parallel(str, iter(range(item_count)), 3)) == [*map(str, range(item_count))]


def test_map_parallel_runs_a_single_item_on_the_calling_thread():
    assert list(map_parallel(lambda _: threading.get_ident(), [0], 3)) == [threading.get_ident()]
