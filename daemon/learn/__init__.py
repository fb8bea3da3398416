"""Networks, adaptation methods, the cue head and the gate. The only place that imports Keras."""

import logging
import os

from cueline.daemon.hush import hushed

# TensorFlow is loud about things that no operator can act on, partly whatever its log level.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with hushed():
    import keras  # noqa: F401
logging.getLogger("tensorflow").setLevel(logging.ERROR)
