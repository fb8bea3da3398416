"""The registry of adaptation methods. Each file here is one, but for `base.py` and `_*.py`.

A file's name, with - for _, is its value of `learn.method`, and it sets `METHOD` to its class.
"""

from importlib import import_module

from cueline.daemon.learn.methods.base import FeatureGenerator, Method, State
from cueline.daemon.rehearse.judge import chosen as chosen
from cueline.daemon.settings import METHODS
from cueline.store.blobs import Blobs


def method_named(name: str) -> type[Method]:
    return import_module(f"{__name__}.{name.replace('-', '_')}").METHOD


def generator_in(state: State, blobs: Blobs) -> FeatureGenerator | None:
    """Every method is asked, since the state may be from another than the one now in use."""
    found = (method_named(name).load_generator(state, blobs) for name in METHODS)
    return next(filter(None, found), None)
