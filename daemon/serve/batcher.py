"""Dynamic batching of fast predictions on the event loop."""

import asyncio
from collections import defaultdict

from cueline.daemon.serve.executors import BusyError
from cueline.daemon.serve.router import Prediction, Router
from cueline.store.records import Samples

_MAX_SECONDS = 0.1
"""The most prediction time in one turn of the loop, which bounds the wait of a health check."""
_EXTRA_TURNS = 4
"""Under concurrent load, a batch waits this many turns of the loop for more requests."""
_QUEUE_EVERY = 6

Waiting = list[tuple[Samples, asyncio.Future[Prediction]]]


class Batcher:
    """Batches requests that arrive together. It never sleeps, so a lone request is not delayed."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Router, bool], Waiting] = defaultdict(list)
        self._seconds = 0.0
        self._concurrent = False
        self._requests = 0

    def may_skip_queue(self) -> bool:
        """True without concurrent load. Every few requests one is queued anyway, to detect load."""
        self._requests += 1
        return not (self._concurrent or self._groups) and self._requests % _QUEUE_EVERY != 0

    def predict(self, router: Router, samples: Samples) -> asyncio.Future[Prediction]:
        if self._seconds > _MAX_SECONDS:
            raise BusyError
        loop = asyncio.get_running_loop()
        if not self._groups:
            loop.call_soon(self._flush, _EXTRA_TURNS if self._concurrent else 0)
        self._seconds += router.seconds(samples)
        answer = loop.create_future()
        self._groups[router, samples.context is None].append((samples, answer))
        return answer

    def _flush(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._flush, turns - 1)
            return
        self._concurrent = sum(map(len, self._groups.values())) > 1
        groups, self._groups, self._seconds = self._groups, defaultdict(list), 0.0
        for (router, _), waiting in groups.items():
            _answer(router, [entry for entry in waiting if not entry[1].cancelled()])


def _answer(router: Router, waiting: Waiting) -> None:
    if len(waiting) == 1:
        ((samples, answer),) = waiting
        try:
            answer.set_result(router.predict(samples.x, samples.context, may_load=False))
        except Exception as error:
            answer.set_exception(error)
    elif waiting:
        everything, start = Samples.join(*(samples for samples, _ in waiting)), 0
        try:
            prediction = router.predict(everything.x, everything.context, may_load=False)
        except Exception:  # One request's bad values must not fail the others.
            for entry in waiting:
                _answer(router, [entry])
            return
        for samples, answer in waiting:
            answer.set_result(prediction[start : (start := start + len(samples))])
