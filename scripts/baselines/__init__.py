"""Published methods of test-time adaptation, for a Keras classifier that gives logits.

The settings are those that their authors use on CIFAR-10-C.
"""

# It sets TensorFlow up as cueline does, so that both train at the same speed.
import cueline.daemon.learn  # noqa: F401
