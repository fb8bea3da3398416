"""A tracker for feature vectors whose classes overlap, where self-training loses the boundary.

It keeps a mixture with a component for each class, and moves it through the window by EM, in small
steps in context order. The network is then taught the mixture's probabilities (distillation).
"""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.methods.base import AdaptInput, AdaptResult, Method
from cueline.daemon.measure.mixture import Mixture
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.rehearse.trials import amounts
from cueline.daemon.stream.axis import Axis
from cueline.store.blobs import Blobs
from cueline.store.manifest import Spec

_MAX_PLACES = 128
_LESSONS, _STEPS, _JITTER = 12_000, 100, 0.3


class Tracker(Method):
    """Its state is the `track`."""

    needs_margin = False
    trusts_parent = False

    @classmethod
    def claims(cls, spec: Spec) -> bool:
        return not spec.is_image

    def adapt(self, given: AdaptInput) -> AdaptResult:
        axis, x = Axis.of(self.spec), given.window.x
        track = self._resumed(given).through(x, given.context, axis).near(given.domain, axis)
        # Where the context moves in discrete steps, no samples will come between them.
        served = track.across(given.domain, axis, forecast=bool(np.ptp(given.context)))
        lessons = served.lessons(np.concatenate([x, given.replay.x]), given.rng)
        rate = given.lr_scale * self.settings.coss.learning_rate
        self.model.fit(lessons, _STEPS, rate, given.rng, augment=False)
        strata = np.concatenate([given.buffer.label, served.classify(x)])
        return AdaptResult(strata, {"track": track.save(self.blobs)})

    def _resumed(self, given: AdaptInput) -> Track:
        """At first, and after another method or `teach`, the replay buffer shows the classes."""
        classes = len(self.spec.classes)
        if given.state.keys() == {"track"}:
            track = Track.load(self.blobs, given.state["track"])
            if len(track.mixture.mix) == classes:
                return track
        x, labels = given.replay.x, given.buffer.label
        if not len(x):
            x, labels = given.window.x, given.window.labels
        columns = amounts(x) if amounts(x).any() else np.ones(x.shape[1], bool)
        mixture = Mixture.fit(x[:, columns], labels, classes)
        # The buffer is balanced, whereas version 1 learnt the source's class mix.
        counts = (np.bincount(given.source().labels, minlength=classes) + 1) * (mixture.mix > 0)
        mixture = replace(mixture, mix=counts / counts.sum())
        return Track(mixture, columns, mixture.means[None], np.array([given.origin]))


@dataclass(frozen=True)
class Track:
    """Where the classes lay at each of a series of contexts, oldest first."""

    mixture: Mixture
    columns: np.ndarray
    """A mask of the inputs that the mixture models."""
    path: np.ndarray
    context: np.ndarray

    def through(self, x: np.ndarray, context: np.ndarray, axis: Axis) -> Self:
        """The track after these samples. Each step starts from the nearest place so far."""
        x, origin, mixture = x[:, self.columns], context[-1], self.mixture
        at, known = axis.offset(context, origin), axis.offset(self.context, origin)
        order = np.argsort(at, kind="stable")
        steps = [order[rows] for rows in mixture.steps(len(x))]
        steps.sort(key=lambda rows: np.abs(known - at[rows].mean()).min())
        path, places = list(self.path), list(known)
        for rows in steps:
            nearest = np.abs(places[::-1] - (place := at[rows].mean())).argmin()
            mixture = replace(mixture, means=path[-1 - nearest]).moved(x[rows])
            path.append(mixture.means)
            places.append(place)
        # When the stream comes back to a context, the new places supersede the old.
        kept = np.append((known < at.min()) | (known > at.max()), np.ones(len(steps), bool))
        visited = origin + np.array(places)[kept]
        return replace(self, mixture=mixture, path=np.array(path)[kept], context=visited)

    def near(self, domain: float, axis: Axis) -> Self:
        """The part that later steps need: in the domain, or within a width of the latest place."""
        away, back = (np.abs(axis.offset(self.context, c)) for c in (domain, self.context[-1]))
        rows = np.flatnonzero((away <= axis.width / 2) | (back <= axis.width))
        return self._only(rows[evenly(len(rows), _MAX_PLACES)])

    def across(self, domain: float, axis: Axis, forecast: bool) -> Self:
        """The places in a domain. A forecast adds those that the stream has yet to reach there,
        since the domain's model will answer for them before it has seen them."""
        at = axis.offset(self.context, domain)
        own = self._only(np.flatnonzero(np.abs(at) <= max(axis.width / 2, np.abs(at).min())))
        side = np.sign(at[-1] - at[0])
        ahead = min(axis.width / 2 - side * at[-1], np.ptp(at))
        if not (
            forecast and side and ahead > 0 and len(at) >= 3 and side * at[-1] >= max(side * at)
        ):
            return own
        ways = side * np.linspace(0, ahead, round(ahead * (len(at) - 1) / np.ptp(at)) + 1)[1:]
        path = self.path[-1] + ways[:, None, None] * _velocity(self.path, at)
        context = np.append(own.context, self.context[-1] + ways)
        return replace(own, path=np.concatenate([own.path, path]), context=context)

    def _only(self, rows: np.ndarray) -> Self:
        return replace(self, path=self.path[rows], context=self.context[rows])

    def classify(self, x: np.ndarray) -> np.ndarray:
        """By the one mixture that covers the whole track, since one network serves a domain."""
        return self.mixture.over(self.path).classify(x[:, self.columns])

    def lessons(self, x: np.ndarray, rng: np.random.Generator) -> Examples:
        """Examples for the network: the latest samples, moved to all places on the track."""
        columns = self.columns
        residuals = x[:, columns] - self.mixture.means[self.mixture.classify(x[:, columns])]
        rows, places = (rng.integers(len(each), size=_LESSONS) for each in (x, self.path))
        means = self.path[places, rng.choice(np.flatnonzero(self.mixture.mix), _LESSONS)]
        noise = _JITTER * residuals.std(0) * rng.standard_normal(means.shape)
        (x := x[rows])[:, columns] = means + residuals[rows] + noise
        # Labels are drawn, so that the network is unsure where the classes overlap.
        probabilities = self.mixture.over(self.path).probabilities(x[:, columns])
        return Examples.of(x, rng.multinomial(1, probabilities).argmax(1))

    def save(self, blobs: Blobs) -> str:
        own = {"columns": self.columns, "path": self.path, "context": self.context}
        return blobs.put_arrays(own | {k: np.asarray(v) for k, v in asdict(self.mixture).items()})

    @classmethod
    def load(cls, blobs: Blobs, key: str) -> Self:
        arrays = blobs.get_arrays(key)
        own = [arrays.pop(name) for name in ("columns", "path", "context")]
        return cls(Mixture(freedom=arrays.pop("freedom").item(), **arrays), *own)


def _velocity(path: np.ndarray, context: np.ndarray) -> np.ndarray:
    """The lesser of the earlier and the later velocity, or 0 if they are opposed (minmod).
    So a jump, a turn or noise is not carried forward."""
    thirds = np.array_split(np.argsort(context), 3)
    moves, ways = (
        np.diff([each[rows].mean(0) for rows in thirds], axis=0) for each in (path, context)
    )
    earlier, later = moves / np.where(ways, ways, np.inf)[:, None, None]
    return np.median([earlier, later, np.zeros_like(later)], axis=0)


METHOD = Tracker
