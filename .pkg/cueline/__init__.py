"""Keeps a deployed Keras model accurate while its inputs drift, without new labels."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cueline.daemon.api import Answers, Cueline, Detections, Move, open
    from cueline.store.errors import CuelineError

__all__ = ["Answers", "Cueline", "CuelineError", "Detections", "Move", "open"]

# ONNX Runtime sends telemetry unless this is set before it loads. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# OpenVINO reports each import and has no such switch, but does without its telemetry package.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


def __getattr__(name: str) -> Any:
    """The API loads on first use, since every command imports this file."""
    if name not in __all__:
        raise AttributeError(f"module 'cueline' has no attribute {name!r}")
    home = "store.errors" if name == "CuelineError" else "daemon.api"
    return getattr(import_module(f"cueline.{home}"), name)
