"""Pretrained backbones. One test fetches real weights, and the others make a tiny ResNet."""

import os
import subprocess

import keras
import numpy as np
import pytest
from boxes import coco, yard
from PIL import Image
from safetensors.numpy import save_file
from sklearn.datasets import load_sample_image
from support import COMMAND, ask, orbit, save, scenes

from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.ops.setup.backbones import weights_of
from cueline.daemon.ops.setup.init import init
from cueline.daemon.progress import silent
from cueline.store.errors import CuelineError

BELL_COTE, DAISY = 442, 985
"""Two of ImageNet's thousand classes."""


def tiny_resnet(folder, bottleneck=False):
    rng, weights = np.random.default_rng(0), {}

    def unit(conv, norm, inputs, size):
        spread = (2 / (inputs * size**2)) ** 0.5
        weights[f"{conv}.weight"] = rng.normal(0, spread, (8, inputs, size, size))
        parts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        weights.update({f"{norm}.{part}": np.full(8, value) for part, value in parts.items()})

    unit("conv1", "bn1", 3, 7)
    for block in (f"layer{stage}.0" for stage in range(1, 5)):
        for number, size in enumerate((1, 3, 1) if bottleneck else (3, 3), 1):
            unit(f"{block}.conv{number}", f"{block}.bn{number}", 8, size)
        unit(f"{block}.downsample.0", f"{block}.downsample.1", 8, 1)
    folder.mkdir()
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder


def boxed_or_not(count, seed):
    frames = yard(0, 0, count, seed, kinds=("crate",))
    return {"x": frames["x"][..., :1], "y": [bool(boxes[1:]) * 1 for boxes in frames["boxes"]]}


PROBLEMS = {
    "classify": lambda path, n: save(path.with_suffix(".npz"), boxed_or_not(2 * n, n)),
    "segment": lambda path, n: save(path.with_suffix(".npz"), scenes(0, 0, n)),
    "detect": lambda path, n: coco(path, yard(0, 0, n)),
}


@pytest.mark.parametrize("task", PROBLEMS)
def test_every_task_learns_on_a_backbone_and_then_needs_it_no_more(tmp_path, task):
    folder = tiny_resnet(tmp_path / "weights", bottleneck=task == "segment")
    options = {"stream": {"domain_width": 1}, "model": {"task": task, "backbone": str(folder)}}
    project = init(tmp_path / "project", PROBLEMS[task](tmp_path / "source", 120), None, options)
    (folder / "model.safetensors").unlink()
    assert ask(project, "evaluate", PROBLEMS[task](tmp_path / "test", 30))["score"] > 0.7


def test_the_published_weights_know_a_tower_and_a_flower():
    try:
        weights = weights_of("resnet18", silent)
    except CuelineError:
        pytest.skip("Hugging Face cannot be reached")
    image = keras.Input((224, 224, 3))
    model = keras.Model(image, ResNet(weights)(ResNet.scaling(3)(image))[-1])
    for name, expected in (("china.jpg", BELL_COTE), ("flower.jpg", DAISY)):
        photograph = np.asarray(Image.fromarray(load_sample_image(name)).resize((224, 224)))
        features = model.predict_on_batch(photograph[None]).mean((0, 1, 2))
        assert expected in np.argsort(weights["fc.weight"] @ features + weights["fc.bias"])[-5:]


def test_offline_the_message_says_what_to_do(tmp_path):
    source = coco(tmp_path / "source", yard(0, 1, 8))
    done = subprocess.run(
        [*COMMAND, "init", tmp_path / "project", "--source", source, "--task", "detect"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "give its folder as --backbone" in done.stderr
    assert not (tmp_path / "project").exists()


def test_what_cannot_be_a_backbone_is_refused(tmp_path):
    def start(source, backbone):
        options = {"stream": {"domain_width": 1}, "model": {"backbone": str(backbone)}}
        init(tmp_path / "project", save(tmp_path / "source.npz", source), None, options)

    save_file({"other": np.zeros(1)}, other := tmp_path / "other.safetensors")
    with pytest.raises(CuelineError, match="takes images"):
        start(orbit(0, 0, 50), "resnet18")
    with pytest.raises(CuelineError, match="'vgg16' is no backbone"):
        start(boxed_or_not(30, 0), "vgg16")
    with pytest.raises(CuelineError, match="cannot be read"):
        start(boxed_or_not(30, 0), tmp_path / "source.npz")
    with pytest.raises(CuelineError, match="not those of a plain ResNet"):
        start(boxed_or_not(30, 0), other)
