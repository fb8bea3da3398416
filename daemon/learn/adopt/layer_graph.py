"""A Keras model as one flat list of calls, which can be cut wherever a single tensor passes."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import KerasTensor, tree

from cueline.store.errors import CuelineError

Apply = Callable[..., Any]
"""Takes an operation and its arguments, and gives its outputs."""
Prepare = Callable[[keras.Operation, tuple], keras.Operation | None]
"""Takes an operation and its positional arguments, and gives what to call instead, if anything."""


@dataclass(frozen=True)
class Call:
    operation: keras.Operation
    arguments: tuple[tuple, dict]
    outputs: Any
    within: tuple[str, ...] = ()
    """The names of the nested models that it came from."""

    @property
    def inputs(self) -> list[KerasTensor]:
        return [value for value in tree.flatten(self.arguments) if isinstance(value, KerasTensor)]

    @property
    def weights(self) -> list[keras.Variable]:
        return getattr(self.operation, "weights", [])


def flatten(model: keras.Model, x: KerasTensor, prepare: Prepare) -> list[Call]:
    """Call the model on `x`, through any nested ones and pipelines."""
    calls: list[Call] = []

    def visit(within: tuple[str, ...], training: bool | None) -> Apply:
        def apply(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
            # As in Keras, a layer takes the mode of the call around it unless it has its own.
            mode = training if kwargs.get("training") is None else kwargs["training"]
            if isinstance(operation, keras.Model | keras.layers.Pipeline):
                return _call_model(operation, args[0], visit((*within, operation.name), mode))
            if (prepared := prepare(operation, args)) is None:
                return args[0]
            if mode is not None and _has_training_mode(prepared):
                kwargs["training"] = mode
            if isinstance(prepared, keras.layers.BatchNormalization) and not mode:
                kwargs.pop("training", None)  # Its mode will follow its `trainable` instead.
            calls.append(Call(prepared, (args, kwargs), prepared(*args, **kwargs), within))
            return calls[-1].outputs

        return apply

    _call_model(model, x, visit((), None))
    _make_names_unique(calls)
    return calls


def cuts(calls: Sequence[Call]) -> list[int]:
    """The places i to cut at: calls[i:] needs only the single output of calls[i - 1]."""
    last_use = {id(t): i for i, call in enumerate(calls) for t in (*call.inputs, *call.weights)}
    found, needed_until = [0], last_use[id(calls[0].inputs[0])]
    for index, call in enumerate(calls):
        needed_until = max([needed_until, *(last_use[id(weight)] for weight in call.weights)])
        outputs = tree.flatten(call.outputs)
        if needed_until <= index and len(outputs) == 1 and outputs[0].dtype == "float32":
            found.append(index + 1)
        needed_until = max([needed_until, *(last_use.get(id(output), 0) for output in outputs)])
    return found


def as_model(
    name: str,
    calls: Sequence[Call],
    start: KerasTensor,
    finish: Callable[[KerasTensor], KerasTensor] = lambda outputs: outputs,
) -> keras.Model:
    """The calls between two cuts as a model, whose input is the tensor `start`."""
    x = keras.Input(start.shape[1:])
    if not calls:
        return keras.Model(x, finish(keras.layers.Identity()(x)), name=name)
    return keras.Model(x, finish(_replay(calls, [start], [x], calls[-1].outputs, _call)), name=name)


def _call_model(model: keras.Layer, x: Any, apply: Apply) -> Any:
    if isinstance(model, keras.Sequential | keras.layers.Pipeline):
        for layer in model.layers:
            x = apply(layer, x)
        return x
    if not isinstance(model, keras.Function):
        raise CuelineError(
            f"{model.name} is a subclassed model. Use a Sequential or Functional one."
        )
    calls, copy = recorded(model)
    return _replay(calls, copy.inputs, tree.flatten(x), copy.output, apply)


def recorded(model: keras.Model) -> tuple[list[Call], keras.Model]:
    """A functional model's calls, and a copy with the same layers whose tensors they use."""
    calls = []

    def record(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        calls.append(Call(operation, (args, kwargs), operation(*args, **kwargs)))
        return calls[-1].outputs

    return calls, keras.models.clone_model(model, clone_function=lambda o: o, call_function=record)


def _replay(calls: Sequence[Call], old: list, new: list, outputs: Any, apply: Apply) -> Any:
    """Make the calls again, on `new` tensors in place of `old`."""
    tensors = dict(zip(map(id, old), new, strict=True))

    def current(structure: Any) -> Any:
        return tree.map_structure(lambda value: tensors.get(id(value), value), structure)

    for call in calls:
        args, kwargs = current(call.arguments)
        results = tree.flatten(apply(call.operation, *args, **kwargs))
        tensors.update(zip(map(id, tree.flatten(call.outputs)), results, strict=True))
    return current(outputs)


def _has_training_mode(operation: keras.Operation) -> bool:
    return "training" in inspect.signature(operation.call).parameters


def _call(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
    return operation(*args, **kwargs)


def _make_names_unique(calls: Sequence[Call]) -> None:
    """Names that were unique in each nested model may clash now."""
    named: dict[str, keras.Operation] = {}
    for index, call in enumerate(calls):
        if named.setdefault(call.operation.name, call.operation) is not call.operation:
            call.operation.name += f"_call{index}"
            named[call.operation.name] = call.operation
