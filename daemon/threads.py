"""How many threads the numerical libraries may use."""

import os
from functools import cache


@cache
def usable_cores() -> int:
    """The libraries count the host's cores, and so overrun a container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def limit_tensorflow(cores: int) -> None:
    """TensorFlow reads these once, at start. Values that are already set are left alone."""
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(cores))
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(cores))
    # Otherwise the first process takes all of a GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
