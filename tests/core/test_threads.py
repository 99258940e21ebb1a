import pytest

from spikeport.core.threads import parallel_map, thread_count, using_threads


def test_a_parallel_map_keeps_order_and_gives_each_call_one_thread():
    with using_threads(3):
        assert list(parallel_map(lambda n: (n, thread_count()), range(20))) == [(n, 1) for n in range(20)]
        with using_threads(None):
            assert thread_count() == 3


def test_few_items_share_the_threads_out():
    with using_threads(7):
        assert list(parallel_map(lambda _: thread_count(), "abc")) == [2, 2, 2]


def test_a_failure_in_one_call_reaches_the_caller():
    with using_threads(2), pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda n: 1 // (n - 7), range(20)))
