from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cueline.daemon.gate.position import follows_a_drift
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.axis import Axis
from cueline.store.manifest import Cue, Domain, Manifest, Spec
from cueline.store.records import Entries, Queue

AXIS = Axis(10, 360)


def frontier(*reaches):
    domains = {c: Domain(c, f"model {c}", "", low, high) for c, low, high in reaches}
    return Manifest(Spec((2,), (0, 1), 10, 360, 100), "", {}, "", Cue("", ()), domains)


def next_plan(known, contexts, window=10, last_adapted=None):
    entries = Entries(
        np.arange(len(contexts)), np.array(contexts, float), np.zeros(len(contexts), bool)
    )
    homes = AXIS.domain(entries.context)
    offsets = AXIS.offset(entries.context, homes)
    queues = [
        Queue(d, (homes == d).sum(), offsets[homes == d].min(), offsets[homes == d].max())
        for d in set(homes)
    ]
    queue = planning.next_queue(known, queues, last_adapted)
    return planning.plan(known, queue, entries[homes == queue.domain], window, len(contexts))


@pytest.mark.parametrize(
    ("reaches", "contexts", "domain", "start", "order"),
    [
        ([(0, 0, 0)], [40, 12, 8, 30], 10, 0, [8, 12]),
        ([(0, 0, 0)], [348, 352, 20], 350, 0, [352, 348]),
        ([(0, -5, 5), (10, -5, 5)], [340, 22, 21], 20, 10, [21, 22]),
        ([(0, -5, 5), (10, -5, 5)], [370.0 + 360], 10, 10, [730]),
        ([(0, 0, 0)], [180], 180, 0, [180]),
    ],
    ids=["outward", "across the wrap", "nearest model", "laps merge", "a hole holds nothing back"],
)
def test_the_frontier_grows_in_context_order(reaches, contexts, domain, start, order):
    plan = next_plan(frontier(*reaches), contexts)
    assert (plan.domain, plan.approach.start.centre) == (domain, start)
    assert plan.window.context.tolist() == order


def test_samples_of_one_context_stay_together():
    plan = next_plan(frontier((0, 0, 0)), [1] * 8 + [2] * 8 + [3] * 8 + [4] * 6, window=10)
    assert plan.window.context.tolist() == [1] * 8


def test_a_revisit_spreads_over_the_whole_domain():
    plan = next_plan(frontier((0, -5, 5)), np.linspace(-4, 4, 100))
    assert len(plan.window) == 10
    assert np.ptp(plan.window.context) > 7


def test_a_deep_backlog_is_drawn_from_evenly():
    plan = next_plan(frontier((0, 0, 0)), np.linspace(0.001, 4.9, 4_000))
    assert len(plan.window) == 10
    assert len(plan.passed_over) > 900
    assert np.diff(plan.window.context) == pytest.approx(1.25 / 9, abs=0.01)


@given(st.lists(st.floats(-400, 400), min_size=1, max_size=60), st.integers(1, 20))
def test_every_sample_is_planned_exactly_once(contexts, window):
    known, taken = frontier((0, 0, 0)), []
    left = list(contexts)
    while left:
        plan = next_plan(known, left, window)
        assert set(AXIS.domain(plan.span.context)) == {plan.domain}
        assert len(plan.window) >= 1
        taken += plan.span.context.tolist()
        left = np.delete(left, plan.span.id).tolist()
        known = known.with_domains(plan.reached(known))
    assert sorted(taken) == sorted(contexts)


@pytest.mark.parametrize(
    ("backlog", "waited", "due"), [(10, 0, True), (9, 59, False), (9, 60, True), (0, 99, False)]
)
def test_a_small_window_waits_for_the_maximum_time(backlog, waited, due):
    assert planning.is_due(backlog, 10, waited, 60) is due


@pytest.mark.parametrize(
    ("context", "last_adapted", "follows"),
    [(16, 10, True), (16, 40, True), (12, 10, True), (12, 40, False), (353, 40, False)],
    ids=["on", "on, after another", "a revisit", "a later revisit", "from the source"],
)
def test_an_adapted_model_that_goes_further_follows_a_drift(context, last_adapted, follows):
    known = frontier((0, -5, 5))
    source = known.domains[0]
    grown = (replace(source.lent_to(c, -5, 5), model=f"model {c}") for c in (10, 40))
    known = known.with_domains(*grown)
    approach = next_plan(known, [context]).approach
    assert follows_a_drift(known, approach, last_adapted) == follows
