"""Networks, their training, and the adaptation methods. Only this package imports Keras."""

import logging
import os
import platform

from cueline.daemon.quiet_stderr import quiet_stderr
from cueline.daemon.threads import limit_tensorflow, usable_cores
from cueline.store.errors import CuelineError

# TensorFlow is loud about things that no operator can act on, partly whatever its log level.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# It turns oneDNN on by itself only for AVX-512, but convolutions gain a quarter with AVX2 too.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
limit_tensorflow(usable_cores())
try:
    with quiet_stderr():
        import keras  # noqa: F401
except (ImportError, ValueError) as error:  # The backend is not installed, or has no such name.
    raise CuelineError(
        f"Keras cannot load its backend ({str(error).strip().splitlines()[0]}). KERAS_BACKEND or "
        "else ~/.keras/keras.json names it. Install that backend, or set KERAS_BACKEND=tensorflow."
    ) from None
logging.getLogger("tensorflow").setLevel(logging.ERROR)
