"""Training a candidate: one method's work on one domain, with its replay buffer and cue head."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cueline.daemon.gate import candidate
from cueline.daemon.gate.limits import Limits
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.methods import method_named
from cueline.daemon.learn.methods.base import AdaptInput, Method
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.stream.plan import Plan
from cueline.store.blobs import Blobs
from cueline.store.manifest import Cue, Manifest, Spec
from cueline.store.records import Entries

_CUE_PASSES = 4
"""The cue head's training passes for each new sample."""


@dataclass(frozen=True)
class Increment:
    """A window that may be learnt from."""

    frontier: Manifest
    plan: Plan
    given: AdaptInput
    entries: Entries
    """The plan's samples, and the skipped ones that were tested with them."""
    ids: np.ndarray
    """Those of `given.window`."""


class Candidates:
    def __init__(self, workspace: Workspace, spec: Spec, blobs: Blobs, limits: Limits) -> None:
        self._workspace, self._limits = workspace, limits

        def method(name: str) -> Method:
            return method_named(name)(workspace.domain_model, spec, workspace.settings, blobs)

        self.method = cache(method)

    def with_lr_scale(self, increment: Increment) -> Increment:
        frontier, given = increment.frontier, increment.given
        lr_scale = frontier.pace or self._workspace.search_lr_scale(
            given.replay.join(given.window), given.rng
        )
        frontier, given = replace(frontier, pace=lr_scale), replace(given, lr_scale=lr_scale)
        return replace(increment, frontier=frontier, given=given)

    def train(self, name: str, increment: Increment) -> tuple[Manifest, dict[str, float]]:
        """The candidate, and how its outputs compare with its parent's. It stays loaded."""
        frontier, plan = increment.frontier, increment.plan
        given, ids = increment.given, increment.ids
        workspace, method = self._workspace, self.method(name)
        parent = given.replay.join(given.window)
        model, place = workspace.domain_model, replace(plan.reached(frontier), borrowed=False)
        # The cue head needs only to know which samples are kept, so it trains meanwhile.
        kept = {
            plan.domain: workspace.trimmed(given.buffer.extended(ids, plan.domain, parent.strata))
        }
        with ThreadPoolExecutor(1) as thread:
            cue = thread.submit(self.refit_cue, frontier.with_domains(place), given, kept)
            result = method.adapt(given)
        if (strata := result.strata) is None:
            strata = np.concatenate([given.buffer.label, model.observe(given.window.x).strata])
        buffer = given.buffer.extended(ids, plan.domain, strata)
        domain = workspace.save(place, buffer, result.state)
        # The window, and the part of the replay buffer that the next increment looks at anyway.
        judged = np.isin(buffer.id, np.append(workspace.trimmed(buffer).id, ids))
        workspace.outputs.keep(
            domain, buffer.id[judged], outputs := model.observe(parent.x[judged])
        )
        replayed, smallest = len(outputs) - len(ids), self._limits.min_class_samples
        manifest = replace(frontier, cue=cue.result()).with_domains(domain)
        if not method.trusts_parent:  # The candidate answers to the method's own labels.
            parent = replace(parent, labels=strata)
        return manifest, candidate.compare(parent[judged], outputs, replayed, smallest)

    def refit_cue(
        self, manifest: Manifest, given: AdaptInput, unsaved: dict[float, ReplayBuffer]
    ) -> Cue:
        passes, (rng,) = _CUE_PASSES * len(given.window), given.rng.spawn(1)
        return self._workspace.cue.refit(manifest, [given.domain], passes, rng, unsaved)
