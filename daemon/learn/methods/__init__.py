"""The registry of adaptation methods. Each file here is one, but for `base.py` and `_*.py`.

A file's name, with - for _, is its value of `learn.method`, and it sets `METHOD` to its class.
"""

from importlib import import_module

from cueline.daemon.learn.methods.base import FeatureGenerator, Method, State
from cueline.daemon.settings import METHODS
from cueline.store.blobs import Blobs
from cueline.store.rehearsal import Rehearsal


def suited(setting: str, rehearsal: Rehearsal | None = None) -> tuple[str, ...]:
    """The methods that may adapt, best first. Under `auto` they are the rehearsal's, or coss."""
    if setting != "auto":
        return (setting,)
    return rehearsal.methods if rehearsal and rehearsal.methods else ("coss",)


def chosen(setting: str, rehearsal: Rehearsal | None = None) -> str:
    return suited(setting, rehearsal)[0]


def method_named(name: str) -> type[Method]:
    return import_module(f"{__name__}.{name.replace('-', '_')}").METHOD


def generator_in(state: State, blobs: Blobs) -> FeatureGenerator | None:
    """Every method is asked, since the state may be from another than the one now in use."""
    found = (method_named(name).load_generator(state, blobs) for name in METHODS)
    return next(filter(None, found), None)
