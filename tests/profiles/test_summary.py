import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgetrack_profiles.summary import Histogram
from edgetrack_profiles.traffic import crop_bytes, graph_bytes


@given(st.lists(st.one_of(st.just(0.0), st.floats(1e-3, 1e7)), min_size=1, max_size=300))
def test_percentiles_are_within_half_a_percent(values):
    histogram = Histogram()
    for value in values:
        histogram.add(value)
    spread = histogram.spread()
    expected = np.percentile(values, [50, 95, 99], method="inverted_cdf")
    assert [spread.mean, spread.p50, spread.p95, spread.p99] == pytest.approx(
        [np.mean(values), *expected], rel=0.005
    )


def test_nothing_measured_is_not_zero():
    assert Histogram().spread() is None


def test_traffic_follows_the_cache_and_the_crop_is_bounded():
    assert [graph_bytes([(100, 900), (400, 100)], cache) for cache in (50, 200, 800)] == [900, 500, 100]
    assert crop_bytes(100, 255) == 100 * 100 * 3
    assert crop_bytes(10_000, 255) == crop_bytes(20_000, 255)
