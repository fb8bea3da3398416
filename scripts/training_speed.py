"""Training ResNet-18 at 64 × 64 on one thread, beside PyTorch. All weights train on both sides.

uv run scripts/training_speed.py --peers PEERS
"""

import subprocess
from pathlib import Path

import click
import numpy as np
from rivals import PEERS, program
from speed import in_turn, report
from timing import seconds

from cueline.daemon import bfloat16
from cueline.daemon.ops.service.cpu import plan_threads

BATCH, STEPS = 32, 3


@click.command(help=__doc__)
@click.option("--peers", type=click.Path(path_type=Path), required=True)
def main(peers: Path) -> None:
    plan_threads(1)
    from resnet import keras, pretrained

    from cueline.daemon.learn.data.examples import Examples
    from cueline.daemon.learn.networks import builtin, parts
    from cueline.daemon.learn.networks.learning_form import for_learning
    from cueline.daemon.learn.tasks.classification import Classification
    from cueline.daemon.learn.training.loop import Trainer

    shape, rng = (64, 64, 3), np.random.default_rng(0)
    trunk = parts.stack("trunk", shape, [keras.layers.Identity()])
    head = parts.stack("head", (512,), [keras.layers.Dense(10)])
    networks = parts.Networks(trunk, pretrained(shape, 64), head, builtin.cue_head(shape))
    copy = for_learning(networks)
    copy.load_model(networks.model_weights())
    model = parts.chain(copy.encoder, copy.head)
    trainer = Trainer(model, Classification(10).for_batch_norm(), BATCH)
    examples = Examples.of(
        rng.integers(256, size=(100, *shape), dtype=np.uint8), np.arange(100) % 10
    )

    def ours() -> float:
        return BATCH * STEPS / seconds(lambda: trainer.fit(examples, STEPS, 5e-4, rng))

    def theirs() -> float:
        print(file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    peers.mkdir(parents=True, exist_ok=True)
    command = [program(peers.absolute(), "pytorch"), PEERS / "pytorch.py"]
    command += map(str, (BATCH, STEPS, +bfloat16.is_fast()))
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        theirs(), ours()  # Both compile at first.
        report("training ResNet-18", *in_turn(theirs, ours), "samples a second", True)


if __name__ == "__main__":
    main()
