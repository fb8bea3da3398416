"""What a version consists of: blob keys, and the facts needed to use them."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Self

from cueline.store.layout import Layout
from cueline.store.rehearsal import Rehearsal
from cueline.store.tasks import DEFAULT_TASK, TASK_TYPES, TaskType

CANDIDATES, MIN_WEIGHT, CONFIDENCE_POWER = 4, 0.01, 3
"""Routing by cue mixes the answers of up to CANDIDATES domains, each at least MIN_WEIGHT times as
likely as the first. An answer's weight is P(domain) × confidence ** CONFIDENCE_POWER."""


@dataclass(frozen=True)
class Spec:
    """The problem, as `init` found it. Only `classes` ever changes: `teach` may add some."""

    shape: tuple[int, ...]
    """Height, width and channels of an image, or the length of a feature vector."""
    classes: tuple[int | str, ...]
    domain_width: float
    period: float | None
    source_size: int
    """0 for a model that was adopted without its source."""
    task: str = DEFAULT_TASK.name
    void: int | None = None
    """The value of unlabelled pixels in mask files. Negative values are unlabelled too."""
    layout: Layout = field(default_factory=Layout)

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def is_small(self) -> bool:
        return math.prod(self.shape) <= 4_096

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.task]

    @property
    def metric(self) -> str:
        return self.task_type.metric

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of a model's output for one sample."""
        return self.task_type.output_shape(self.shape, len(self.classes))


class Front(NamedTuple):
    """An image-to-image network before the trunk: keys of its configuration, graph and weights."""

    network: str
    graph: str
    weights: str


class ModelKey(NamedTuple):
    """Identifies a model. Domains with the same key give the same predictions."""

    model: str
    front: Front | None

    def __str__(self) -> str:
        return f"{self.model} {self.front.weights}" if self.front else self.model


@dataclass(frozen=True)
class Domain:
    centre: float
    model: str
    """The key of the encoder's weights, followed by the head's."""
    memory: str
    """The key of the replay buffer: the sample ids and labels that the next increment replays."""
    low: float
    high: float
    """The reach: the model is known to fit contexts from centre + low to centre + high."""
    grown_from: float | None = None
    """The domain whose model this domain started from; None for a source domain."""
    borrowed: bool = False
    """True while no drift was seen here, so that `grown_from`'s model still serves."""
    state: dict[str, str] = field(default_factory=dict)
    """The keys of the blobs that the method carries between increments, by name."""
    labelled: str | None = None
    """The key of the labelled samples that increments also train on; None to use the source."""
    front: Front | None = None

    @property
    def model_key(self) -> ModelKey:
        return ModelKey(self.model, self.front)

    def reaching(self, low: float, high: float) -> Self:
        return replace(self, low=min(self.low, low), high=max(self.high, high))

    def lent_to(self, centre: float, low: float, high: float) -> Self:
        """A domain at `centre` that borrows this domain's model without training."""
        return replace(
            self, grown_from=self.centre, borrowed=True, centre=centre, low=low, high=high
        )


@dataclass(frozen=True)
class Cue:
    weights: str
    slots: tuple[float, ...]
    """The domain behind each output of the cue head; further outputs are unused."""
    distinct: tuple[tuple[int, ...], ...] = ()
    """For each slot, the slots that the cue head tells from it on held-out samples. While that is
    not measured, the context alone picks the model."""
    odds: float = 1.0
    """Where the cue head contradicts a context, the prior odds of that context against another."""


@dataclass(frozen=True)
class Manifest:
    spec: Spec
    networks: str
    """The Keras configurations of the trunk, encoder, head and cue head."""
    graphs: dict[str, str]
    """Exported graphs without weights: "trunk", "model" and "cue"."""
    trunk: str
    cue: Cue
    domains: dict[float, Domain]
    crowding: float = 0.0
    """The source's density at version 1's class boundaries: 0 if well separated, 1 if not."""
    pace: float | None = 1.0
    """The factor on all learning rates (`lr_scale`); None until a search has found it."""
    timings: dict[str, float] = field(default_factory=dict)
    """The seconds that each graph takes for one sample, by the graph's key."""
    bridges: tuple[Domain, ...] = ()
    """The results of the latest bridges, newest first, for reuse if the same jump recurs."""
    rehearsal: Rehearsal | None = None
    """Which methods suit the problem, if `init` could try them."""
    drift_limit: float = 4.0
    """The drift test's limit, as `init` fitted it on the source, if there was one."""
    base: str | None = None
    """The key of version 1's model. A domain's model stores only the arrays that differ from it."""
    detectors: dict[str, str] = field(default_factory=dict)
    """The keys of the novelty detectors, by the key of the replay buffer that each describes."""

    @property
    def sources(self) -> list[Domain]:
        return [domain for domain in self.domains.values() if domain.grown_from is None]

    @property
    def first(self) -> Domain:
        """A source domain with version 1's model."""
        return replace(source := self.sources[0], model=self.base or source.model, front=None)

    def with_domains(self, *changed: Domain) -> Self:
        domains = self.domains | {domain.centre: domain for domain in changed}
        return replace(self, domains=dict(sorted(domains.items())))

    def serving_blobs(self) -> set[str]:
        models = {domain.model for domain in self.domains.values()} | {self.base or self.trunk}
        fronts = {key for d in self.domains.values() if d.front for key in d.front}
        shared = {self.trunk, self.cue.weights, *self.graphs.values()}
        return {*shared, *models, *fronts, *self.detectors.values()}

    def blobs(self) -> set[str]:
        keys = self.serving_blobs() | {self.networks}
        for domain in (*self.domains.values(), *self.bridges):
            own = (domain.model, domain.memory, domain.labelled, *domain.state.values())
            keys.update(filter(None, (*own, *(domain.front or ()))))
        return keys

    def to_bytes(self) -> bytes:
        fields = asdict(self)
        fields["domains"] = list(fields["domains"].values())
        return json.dumps(fields, sort_keys=True).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        fields = json.loads(content)
        spec, cue = fields["spec"], fields["cue"]
        spec |= {"shape": tuple(spec["shape"]), "classes": tuple(spec["classes"])}
        spec["layout"] = Layout.from_json(spec.get("layout", {}))
        fields["spec"] = Spec(**spec)
        distinct = tuple(map(tuple, cue.get("distinct", ())))
        fields["cue"] = Cue(cue["weights"], tuple(cue["slots"]), distinct, cue.get("odds", 1.0))
        for entry in (*fields["domains"], *fields.setdefault("bridges", ())):
            entry["front"] = entry.get("front") and Front(*entry["front"])
        fields["domains"] = {entry["centre"]: Domain(**entry) for entry in fields["domains"]}
        fields["bridges"] = tuple(Domain(**entry) for entry in fields["bridges"])
        if fields.get("rehearsal"):
            fields["rehearsal"] = Rehearsal.from_json(fields["rehearsal"])
        return cls(**fields)
