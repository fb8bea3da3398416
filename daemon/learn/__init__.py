"""Networks, adaptation methods, the cue head and the gate. The only place that imports Keras."""

import logging
import os

# TensorFlow reads this as it loads, and is otherwise loud about things no operator can act on.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
logging.getLogger("tensorflow").setLevel(logging.ERROR)
