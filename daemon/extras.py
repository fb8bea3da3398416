"""Libraries that only some users need."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from cueline.store.errors import CuelineError

_EXTRAS = {"av": ("video", "Video"), "paho": ("mqtt", "MQTT"), "ray": ("ray", "Training on Ray")}


class MissingExtraError(CuelineError):
    pass


def locate(package: str) -> None:
    """Raise an error that gives the install command, unless the package is installed."""
    if find_spec(package) is None:
        extra, feature = _EXTRAS[package]
        raise MissingExtraError(
            f"{feature} needs the extra '{extra}'. In cueline's folder, run: "
            f"pip install '.[{extra}]'"
        )


def require(module: str) -> Any:
    locate(module.partition(".")[0])
    return import_module(module)
