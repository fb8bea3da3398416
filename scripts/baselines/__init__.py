"""Published methods of test-time adaptation, for a Keras classifier that gives logits.

The settings are those that their authors use on CIFAR-10-C.
"""
