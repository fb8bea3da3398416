from contextvars import copy_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cueline.daemon.ops import formatting
from cueline.daemon.stream.axis import Axis

contexts = st.floats(-1e4, 1e4)
axes = st.sampled_from([Axis(10), Axis(0.1), Axis(10, 360), Axis(2, 24), Axis(7, 24), Axis(24, 24)])


@pytest.mark.parametrize(
    ("axis", "context", "domain"),
    [
        (Axis(10), 25, 30),
        (Axis(10), 34.99, 30),
        (Axis(10), -6, -10),
        (Axis(0.1), 0.3, 0.3),
        (Axis(0.1), 0.35, 0.4),
        (Axis(2, 24), 23.5, 0),
        (Axis(2, 24), 24 * 3 + 18, 18),
        (Axis(2, 24), -2, 22),
        (Axis(7, 24), 22, 21),
        (Axis(7, 24), 23, 0),
        (Axis(3600), 1_800_000_100, 1_800_000_000),
    ],
)
def test_a_domain_is_named_by_its_centre(axis, context, domain):
    assert axis.domain(context) == domain


@given(axes, contexts)
def test_a_context_lies_within_half_a_width_of_its_domain(axis, context):
    domain = axis.domain(context)
    assert abs(axis.offset(context, domain)) <= axis.width / 2 + 1e-6
    assert axis.domain(domain) == domain


@given(axes, contexts, st.lists(contexts, min_size=1, max_size=6))
def test_nearest_agrees_with_a_full_search(axis, context, others):
    centres = np.unique(axis.domain(others))
    chosen = centres[axis.nearest(np.array([context]), centres)[0]]
    assert abs(axis.offset(context, chosen)) <= np.abs(axis.offset(context, centres)).min() + 1e-6


def test_the_distance_to_a_range_is_measured_across_the_wrap():
    assert Axis(2, 24).gap(np.array([23, 0.5, 12]), 0, 1).tolist() == [1, 0, 11]


@pytest.mark.parametrize(
    ("period", "stretches", "expected"),
    [
        (24, [(-0.979, 0.9), (21, 22.999)], "21 to 0.9"),
        (24, [(-1, 1)], "23 to 1"),
        (24, [(5, 7), (17, 19), (9, 10)], "5 to 19"),
        (24, [(1, 3), (19, 21), (20, 20.5)], "19 to 3"),
        (24, [(22, 24)], "22 to 24"),
        (24, [(-1, 11), (11, 23)], "0 to 24"),
        (None, [(-1, 1), (21, 23)], "-1 to 23"),
    ],
)
def test_stretches_across_the_wrap_read_as_on_a_clock(period, stretches, expected):
    def worded():
        formatting.AXIS.set(Axis(2, period))
        return formatting.around(stretches)

    assert copy_context().run(worded) == expected
