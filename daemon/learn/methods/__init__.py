"""The registry of adaptation methods. Each file here is one, but for `base.py` and `_*.py`.

A file's name, with - for _, is its value of `learn.method`, and it sets `METHOD` to its class.
"""

from importlib import import_module

from cueline.daemon.learn.methods.base import FeatureGenerator, Method, State
from cueline.daemon.settings import METHODS
from cueline.store.blobs import Blobs
from cueline.store.rehearsal import Rehearsal


def chosen(setting: str, rehearsal: Rehearsal | None = None) -> str:
    """The name of the method that adapts. Under `auto` it is the rehearsal's best, or else coss."""
    if setting != "auto":
        return setting
    return rehearsal.methods[0] if rehearsal and rehearsal.methods else "coss"


def method_named(name: str) -> type[Method]:
    return import_module(f"{__name__}.{name.replace('-', '_')}").METHOD


def generator_in(state: State, blobs: Blobs) -> FeatureGenerator | None:
    """Every method is asked, since the state may be from another than the one now in use."""
    found = (method_named(name).load_generator(state, blobs) for name in METHODS)
    return next(filter(None, found), None)
