"""Adding classes to a version. A new class's output is disabled until a domain is taught it."""

from collections.abc import Iterable
from dataclasses import replace

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.networks.serving_graphs import export_model
from cueline.daemon.learn.tasks.registry import task_of
from cueline.store.blobs import Blobs
from cueline.store.manifest import Manifest, Spec

_DISABLED_BIAS = -25.0
"""With this bias, a class is never predicted."""


class ClassAddition:
    """Widens the head of `manifest`'s networks to the classes of `spec`."""

    def __init__(self, blobs: Blobs, manifest: Manifest, spec: Spec) -> None:
        self._blobs = blobs
        self._spec = spec
        self._old = Networks.load(blobs, manifest)
        head = self._old.head
        features = keras.Input(head.input_shape[1:])
        known = len(manifest.spec.classes)
        added = [_output(features, spec, i) for i in range(known, len(spec.classes))]
        logits = layers.Concatenate()([head(features), *added])
        self._new = replace(
            self._old, head=keras.Model(features, logits, name=f"head_{logits.shape[-1]}")
        )
        self._networks = blobs.put(self._new.to_bytes())
        self._graph = blobs.put(export_model(self._new, spec))

    def __call__(self, manifest: Manifest) -> Manifest:
        """The manifest with wider models, whose predictions are unchanged."""
        wider, base = {}, None
        for domain in (manifest.first, *manifest.domains.values(), *manifest.bridges):
            if domain.model not in wider:
                self._old.load_model(self._blobs.get_weights(domain.model))
                wider[domain.model] = self._blobs.put_weights(self._new.model_weights(), base)
                base = wider[manifest.first.model]
        graphs = manifest.graphs | {"model": self._graph}
        manifest = replace(
            manifest, spec=self._spec, networks=self._networks, graphs=graphs, base=base
        )
        bridges, domains = (
            tuple(replace(domain, model=wider[domain.model]) for domain in part)
            for part in (manifest.bridges, manifest.domains.values())
        )
        return replace(manifest, bridges=bridges).with_domains(*domains)


def enable_classes(head: keras.Model, classes: Iterable[int]) -> None:
    """Enable those of `classes` that are still disabled, by setting their bias to 0."""
    names = {f"class_{index}" for index in classes}
    for layer in head.layers:
        if isinstance(layer, keras.Model):
            enable_classes(layer, classes)
        elif layer.name in names and (bias := layer.get_weights()[1]) < _DISABLED_BIAS / 3:
            layer.bias.assign(np.zeros_like(bias))


def _output(features: keras.KerasTensor, spec: Spec, index: int) -> keras.KerasTensor:
    bias = keras.initializers.Constant(_DISABLED_BIAS)
    score = layers.Dense(1, None, True, "zeros", bias, name=f"class_{index}")(features)
    return task_of(spec).class_logit(score, spec.shape)
