"""Which domains may answer in place of the context's. The server and the export both ask here."""

import numpy as np

from cueline.daemon.stream.axis import Axis
from cueline.store.manifest import Manifest


def distinct_slots(manifest: Manifest) -> np.ndarray:
    """For each domain and each slot of the cue head, whether that slot may overrule the domain.

    It may if it has another model, and the cue head was measured to tell the two apart. A domain
    without a slot goes by the nearest that has the same model, or else by the nearest of all.
    """
    cue, domains = manifest.cue, manifest.domains
    table = np.zeros((len(domains), len(cue.slots)), bool)
    if not any(cue.distinct):
        return table
    numbers = {domain.model_key: number for number, domain in enumerate(domains.values())}
    models = {centre: numbers[domain.model_key] for centre, domain in domains.items()}
    slot_models = np.array([models[centre] for centre in cue.slots])
    # A slot that has since borrowed a model has no samples of its own to be recognised by.
    borrowed = np.array([domains[centre].borrowed for centre in cue.slots])
    axis = Axis.of(manifest.spec)
    for row, centre in zip(table, domains, strict=True):
        differs = slot_models != models[centre]
        own = np.lexsort((np.abs(axis.offset(cue.slots, centre)), differs, borrowed))[0]
        row[list(cue.distinct[own])] = True
        row &= differs
        row[own] = False
    return table
