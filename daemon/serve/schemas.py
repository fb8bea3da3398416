"""The queries and JSON messages of the HTTP API, from which the OpenAPI document is generated.

They are plain dicts at run time. Requests are checked by the code that parses them.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from cueline.daemon.serve.tensors import DATATYPES

InputName = Literal["x", "context"]
OutputName = Literal["label", "probabilities", "scores", "boxes", "domain", "covered"]
"""A detector has scores and boxes in place of probabilities."""
Datatype = Annotated[str, Field(json_schema_extra={"enum": [*DATATYPES, "BOOL"]})]


class FileQuery(TypedDict, total=False):
    name: Annotated[str, Field(description="The file name, for its time or its table format.")]


class IngestQuery(FileQuery, total=False):
    context: Annotated[
        str, Field(description="A number or time that overrides the context of every sample.")
    ]


class PredictQuery(IngestQuery, total=False):
    version: Annotated[str, Field(description="A version to ask instead of the live one.")]


class Arrays(TypedDict):
    """x, with one context or one for each sample."""

    x: list[Any]
    context: NotRequired[Any]


Row = Annotated[dict[str, Any], Field(description="Values by column name.")]
SamplesBody = Row | list[Row] | Arrays


class LabelArrays(TypedDict):
    """y, with either the samples' ids or x and context."""

    y: list[Any]
    id: NotRequired[list[int]]
    x: NotRequired[list[Any]]
    context: NotRequired[Any]


LabelsBody = Row | list[Row] | LabelArrays


class TensorParameters(TypedDict, total=False):
    binary_data_size: int


class Tensor(TypedDict):
    datatype: Datatype
    shape: Sequence[int]
    data: NotRequired[list[Any]]
    parameters: NotRequired[TensorParameters]


class InputTensor(Tensor):
    name: InputName


class OutputTensor(Tensor):
    name: OutputName


class RequestedOutput(TypedDict):
    name: OutputName


class InferParameters(TypedDict, total=False):
    binary_data_output: bool


class InferRequest(TypedDict):
    inputs: list[InputTensor]
    id: NotRequired[str]
    outputs: NotRequired[list[RequestedOutput]]
    parameters: NotRequired[InferParameters]


class InferAnswer(TypedDict):
    model_name: str
    model_version: str
    outputs: list[OutputTensor]
    id: NotRequired[str]


class LabelFields(TypedDict):
    label: Any
    probabilities: NotRequired[dict[str, float]]
    shares: NotRequired[dict[str, float]]
    scores: NotRequired[list[float]]
    boxes: NotRequired[list[list[float]]]


class PredictAnswer(LabelFields):
    domain: float
    version: int
    covered: Annotated[
        bool,
        Field(
            description="False if the context is held or not reached, or the input is unfamiliar."
        ),
    ]


class IngestAnswer(TypedDict):
    samples: int
    new: int


class TensorMetadata(TypedDict):
    name: str
    datatype: Datatype
    shape: list[int]
    optional: NotRequired[bool]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, str]


class Failure(TypedDict):
    error: str
