"""The weights of a pretrained network: from their publisher on Hugging Face, or from a folder."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.progress import Progress
from cueline.store.errors import CuelineError

PUBLISHED = {
    "resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
}
"""Each one's repository and commit. A fixed commit is read from the cache without any request."""
_FILE = "model.safetensors"
_MAX_WAIT_SECONDS = 600


def weights_of(name: str, progress: Progress) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    file = _fetched(name.lower(), progress) if name.lower() in PUBLISHED else _local(name)
    try:
        return load_file(file)
    except (SafetensorError, TypeError) as error:
        raise CuelineError(f"{file} cannot be read ({error}). Download it again.") from None


def _local(name: str) -> Path:
    path = Path(name).expanduser()
    if not (file := path / _FILE if path.is_dir() else path).is_file():
        raise CuelineError(
            f"{name!r} is no backbone. Give {', '.join(PUBLISHED)}, none, or a folder that holds "
            f"the {_FILE} of a ResNet from timm."
        )
    return file


def _fetched(name: str, progress: Progress) -> Path:
    # The library reads this as it loads, and its sockets fail on a timeout of weeks.
    if len(os.environ.get("HF_HUB_ETAG_TIMEOUT", "")) > len(str(_MAX_WAIT_SECONDS)):
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_MAX_WAIT_SECONDS)
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(f"Fetching {name}", int(self.n), int(self.total or 0))

    repository, commit = PUBLISHED[name]
    progress(f"Fetching {name}", 0, 1)
    try:
        return Path(hf_hub_download(repository, _FILE, revision=commit, tqdm_class=Bar))
    except Exception as error:  # The library and its HTTP client share no type of error.
        raise CuelineError(
            f"The weights of {name} could not be fetched ({type(error).__name__}). Without a "
            f"network, get https://huggingface.co/{repository}/resolve/{commit}/{_FILE} on another "
            "machine, and give its folder as --backbone. Or use --backbone none."
        ) from None
