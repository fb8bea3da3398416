"""Quick predictions, on the event loop. Those that arrive together are made together."""

import asyncio
from collections import defaultdict

from cueline.daemon.serve.executors import BusyError
from cueline.daemon.serve.router import Prediction, Router
from cueline.store.records import Samples

_MAX_SECONDS = 0.1
"""Of predicting in one turn of the loop. Health checks wait no longer than about this."""
_EXTRA_TURNS = 4
"""While requests come in crowds, the loop gets these turns to read the rest of one."""
_LOOK_EVERY = 6

Waiting = list[tuple[Samples, asyncio.Future[Prediction]]]


class Batcher:
    """It never sleeps for a batch to fill, so a lone request loses nothing."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Router, bool], Waiting] = defaultdict(list)
        self._seconds = 0.0
        self._crowded = False
        self._asked = 0

    def is_quiet(self) -> bool:
        """Whether a request may skip the queue. Every few, one joins it to look for a crowd."""
        self._asked += 1
        return not (self._crowded or self._groups) and self._asked % _LOOK_EVERY != 0

    def predict(self, router: Router, samples: Samples) -> asyncio.Future[Prediction]:
        if self._seconds > _MAX_SECONDS:
            raise BusyError
        loop = asyncio.get_running_loop()
        if not self._groups:
            loop.call_soon(self._flush, _EXTRA_TURNS if self._crowded else 0)
        self._seconds += router.seconds(samples)
        self._groups[router, samples.context is None].append(
            (samples, answer := loop.create_future())
        )
        return answer

    def _flush(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._flush, turns - 1)
            return
        self._crowded = sum(map(len, self._groups.values())) > 1
        groups, self._groups, self._seconds = self._groups, defaultdict(list), 0.0
        for (router, _), waiting in groups.items():
            _answer(router, [entry for entry in waiting if not entry[1].cancelled()])


def _answer(router: Router, waiting: Waiting) -> None:
    if len(waiting) == 1:
        ((samples, answer),) = waiting
        try:
            answer.set_result(router.predict(samples.x, samples.context))
        except Exception as error:
            answer.set_exception(error)
    elif waiting:
        everything, start = Samples.join(*(samples for samples, _ in waiting)), 0
        try:
            prediction = router.predict(everything.x, everything.context)
        except Exception:  # One request's bad values must not fail the others.
            for entry in waiting:
                _answer(router, [entry])
            return
        for samples, answer in waiting:
            answer.set_result(prediction[start : (start := start + len(samples))])
