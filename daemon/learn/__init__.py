"""Networks, adaptation methods, the cue head and the gate. The only place that imports Keras."""

import logging
import os
import platform

from cueline.daemon.hush import hushed

# TensorFlow is loud about things that no operator can act on, partly whatever its log level.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# It turns oneDNN on by itself only for AVX-512, but convolutions gain a quarter with AVX2 too.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
with hushed():
    import keras  # noqa: F401
logging.getLogger("tensorflow").setLevel(logging.ERROR)
