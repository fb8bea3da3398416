"""Every setting, with its default and the comment that `init` writes above it."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cueline.daemon.addresses import MQTT_SCHEMES, SCHEMES, Address
from cueline.daemon.zones import zone
from cueline.store.tasks import TASK_TYPES

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
_METHOD_FILES = Path(__file__).parent.glob("learn/methods/[a-z]*.py")
METHODS = sorted(file.stem.replace("_", "-") for file in _METHOD_FILES if file.stem != "base")
"""The adaptation methods. They are listed by their files, since importing one would load Keras."""
Topic = Literal["hold", "refusal", "failure", "rollback"]
TaskName = Literal[*TASK_TYPES]  # type: ignore[valid-type]
PixelRange = Literal["0:255", "0:1", "-1:1"]
PIXEL_RANGES = {"0:255": (1.0, 0.0), "0:1": (1 / 255, 0.0), "-1:1": (2 / 255, -1.0)}
"""The scale and offset that take pixels there."""


def _names(given: Any) -> Any:
    """A list, or one text with commas."""
    if not isinstance(given, str | list | tuple):
        return given
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if len(set(names)) < len(names) or not all(names):
        raise ValueError("Give each name once")
    return names


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _allow_empty(cls, values: Any) -> Any:
        return {} if values is None else values

    @field_validator("*", mode="before")
    @classmethod
    def _no_yes_for_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        """YAML reads yes and off as booleans, which would pass for 1 and 0."""
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("Give a number, or text in quotes, not yes or no")
        return value


class StoreSettings(Section):
    url: str = "sqlite:///state/cueline.db"
    """sqlite:///FILE on a local disk, not a network mount; or postgresql://USER@HOST/DATABASE."""
    blobs: str = "state/blobs"
    """Where weights and samples go: a folder, or s3://BUCKET/PREFIX."""
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = 30
    """A trainer that is silent for this long is replaced by a daemon that stands by."""

    @field_validator("blobs")
    @classmethod
    def _is_a_folder_or_a_bucket(cls, place: str) -> str:
        if "://" in place and not re.fullmatch(r"s3://[\w.-]+(/[\w./-]*)?", place):
            raise ValueError("Give a folder or s3://BUCKET/PREFIX; keys go in AWS_ variables")
        return place

    @field_validator("url")
    @classmethod
    def _names_a_database(cls, url: str) -> str:
        from sqlalchemy import make_url
        from sqlalchemy.exc import ArgumentError

        with suppress(ArgumentError, ValueError):
            parsed = make_url(url)
            known = parsed.get_backend_name() in ("sqlite", "postgresql", "postgres")
            if known and parsed.database not in (None, "", ":memory:"):
                return url
        raise ValueError("Give a database URL such as sqlite:///state/cueline.db, or PostgreSQL's")


class RetentionSettings(Section):
    keep_versions: Annotated[int, Field(ge=0)] | None = None
    """Older versions than the last so many lose their weights. null, with keep_days: none does."""
    keep_days: Annotated[float, Field(ge=0)] | None = None
    """The same by age. With both set, a version that either would keep is kept."""
    samples_gib: Annotated[float, Field(ge=0)] | None = 10
    """Beyond this, the inputs of the oldest consumed samples are deleted. null: never."""
    processed_gib: Annotated[float, Field(ge=0)] | None = 10
    """Beyond this, the oldest files in stream.processed are deleted. null: never."""
    budget_gib: Positive | None = None
    """Beyond this, consumed samples go first, then the oldest weights. null: no budget."""
    min_free_mib: Annotated[float, Field(ge=0)] = 200
    """With less disk free, adaptation pauses; with under half of it, so does taking in samples."""


class StreamSettings(Section):
    inbox: Path = Path("inbox")
    """Folder that is watched for arrays, tables and images."""
    processed: Path = Path("processed")
    """Where a file is moved once its samples are stored."""
    rejected: Path = Path("rejected")
    """Where an unusable file is moved, beside a note that says why."""
    patience: Annotated[float, Field(ge=0)] = 600
    """Seconds that a half-written file may lie unchanged, or an image wait for a manifest."""
    sources: Names = ()
    """Cameras and topics to read: ["rtsp://USER:${PASSWORD}@HOST/PATH", "mqtt://HOST/TOPIC"]."""
    silence: Positive = 300
    """Seconds without a new frame or a usable message, after which a source counts as silent."""
    publish: str | None = None
    """Where the prediction for each of their samples goes: "mqtt://HOST/TOPIC". null: nowhere."""
    ca_file: Path | None = None
    """The certificates that an mqtts:// broker is checked against. null: the system's."""
    period: Positive | None = None
    """The context repeats after this much, such as 24 or 360. Fixed by init."""
    domain_width: Positive | None = None
    """How much context one model covers. Fixed by init."""

    @field_validator("sources")
    @classmethod
    def _are_addresses(cls, sources: tuple[str, ...]) -> tuple[str, ...]:
        for source in sources:
            Address(source).check(SCHEMES)
        return sources

    @field_validator("publish")
    @classmethod
    def _is_one_topic(cls, text: str | None) -> str | None:
        if text is not None:
            Address(text).check(MQTT_SCHEMES)
            if {"+", "#"} & set(Address(text).topic):
                raise ValueError("Give one topic, without + or #")
        return text


class DataSettings(Section):
    label: str | None = None
    """The column of labels. null: the one named label, class, target or y."""
    context: str | None = None
    """The column of contexts, two as "date+time", or "none". null: context, timestamp or such."""
    columns: Names | None = None
    """The feature columns, in the model's order. null: the source's. Fixed by init."""
    header: Names | None = None
    """The names of all columns, in order, for tables that have no header."""
    categories: Names = ()
    """Columns whose numbers are codes, not amounts. Read by init."""
    time_zone: str | None = None
    """Where the clock hangs, such as Europe/Berlin. null: this machine's zone. Fixed by init."""
    time_unit: Literal["seconds", "minutes", "hours", "days"] | None = None
    """What times are counted in: seconds, minutes, hours or days. null: hours. Fixed by init."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to read 01/02/2024: day-first or month-first. null: as the other dates show."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for 1,234: point or comma. null: as the other numbers show."""
    encoding: str = "utf-8"
    """Of tables saved as text, such as cp1252 or utf-16."""
    name_pattern: str | None = None
    """A regular expression whose group is the context in an image's name: "angle([0-9]+)"."""
    image_side: Count | None = None
    """Images are scaled down to this longest side. null: 128, or 512 to detect. Read by init."""
    frame_rate: Annotated[float, Field(gt=0, le=1000)] = 1
    """Frames a second that are taken from a video or a camera. 0.1 is one in ten seconds."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """The bits that the camera fills in a 16-bit grey image. null: all 16. Fixed by init."""

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        try:
            return name and zone(name).key
        except KeyError, ValueError, OSError:
            raise ValueError("Give a zone's name, such as Europe/Berlin or UTC") from None

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("Give a text encoding, such as utf-8, cp1252 or utf-16") from None
        return name

    @field_validator("name_pattern")
    @classmethod
    def _has_one_group(cls, pattern: str | None) -> str | None:
        with suppress(re.error):
            if pattern is None or re.compile(pattern).groups == 1:
                return pattern
        raise ValueError('Give a regular expression with one group, such as "angle([0-9]+)"')


class ModelSettings(Section):
    task: TaskName | None = None
    """classify, segment or detect. null: --model's, else classify. Only init reads this section."""
    backbone: str | None = None
    """resnet18, resnet50, a folder of weights, or none. null: resnet18 to detect, else none."""
    void: int | None = None
    """The value of a mask's unlabelled pixels. null: 255, unless the masks are black and white."""
    classes: Names | None = None
    """The names of --model's outputs, in order. null: the source's sorted labels, else 0, 1, 2."""
    pixels: PixelRange | None = None
    """What --model takes: "0:255", "0:1" or "-1:1". null: the source shows it, else "0:255"."""
    trunk_end: str | None = None
    """The last layer of --model that stays frozen. null: the preprocessing."""
    encoder_end: str | None = None
    """The last layer of --model before the head. null: the head is its last layer with weights."""


class CossSettings(Section):
    passes: Positive = 10
    """Training passes for each new sample (the thesis's n), up to a fifth of the source."""
    rounds: int = Field(5, ge=1)
    """How often to label and train after a gap of a domain or more; fewer after a smaller one."""
    learning_rate: Positive = 0.004
    """Adam's peak rate; it falls to zero within each increment."""
    confidence: Share = 0
    """Samples whose pseudo-label is less sure than this are left out (the thesis's c)."""
    source_epochs: Annotated[float, Field(ge=0)] = 0
    """Epochs on the source after each increment (the thesis's r)."""
    replay: Annotated[float, Field(ge=0, lt=1)] = 0.6
    """Share of each batch that comes from earlier windows."""
    neighbours: Annotated[int, Field(ge=0)] = 10
    """Pseudo-labels are smoothed over this many similar samples."""
    anchor: bool = True
    """Also train on source samples, for as long as they resemble the stream."""
    restyle: bool = True
    """Give those source images the stream's light and sharpness."""


class RestyleSettings(Section):
    passes: Positive = 6
    """Training passes for each new sample. Half of them are over restyled source images."""
    learning_rate: Positive = 0.00025
    """Adam's peak rate for a network with batch normalisation. Others take that of coss."""


class IadaSettings(Section):
    passes: Positive = 15
    """Training passes for each new sample."""
    learning_rate: Positive = 0.0002
    """Adam's peak rate for the encoder."""


class LearnSettings(Section):
    method: Literal["auto", *METHODS] = "auto"  # type: ignore[valid-type]
    """auto chooses by evidence; or coss, restyle, tracker, iada or iada-sdm. May change freely."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds all randomness."""
    window: Count | None = None
    """Samples in one increment. null: a fifth of the source, from 20 to 1,000."""
    noise: bool = True
    """Train on shifted, cut and blended inputs. Without it, errors pile up."""
    opening_epochs: Positive | None = None
    """Epochs of version 1 on the source (the thesis's o). null: sized from the source."""
    frozen_trunk: bool = False
    """Adapt only the last layer, as the thesis's CUEB does. Read by init."""
    coss: CossSettings = CossSettings()
    restyle: RestyleSettings = RestyleSettings()
    iada: IadaSettings = IadaSettings()


class BridgeSettings(Section):
    auto: bool = True
    """Let `run` and `run --once` bridge by themselves, when images are held behind a new light."""
    method: Literal["ssup", "shalfs"] | None = None
    """ssup or shalfs. null: ssup, if the store has labelled samples."""
    translator_steps: Count = 800
    """Training steps for the translator."""
    steps: Count = 600
    """For ssup: training steps for the model."""
    generated: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """For ssup: how many samples are generated. null: ten windows."""
    real_ratio: Annotated[float, Field(ge=0)] | None = None
    """For ssup: real samples for each generated one. null: 1/3 if both sides may come."""


class GateSettings(Section):
    enabled: bool = True
    """Screen samples and check candidates. Turn it off only to reproduce the papers."""
    tolerance: Share = 0.3
    """How unlike the known ones samples may be: 0 is as alike as usual, 1 takes anything."""
    max_crowding: Positive = 0.7
    """Self-training needs the source to lie less densely on its class boundaries (1: no gap)."""
    min_agreement: Share = 0.7
    """A candidate must agree with its parent on this share of the samples."""


class ScheduleSettings(Section):
    every: Annotated[float, Field(gt=0, le=10**8)] = 60
    """Seconds between looks at the inbox. Each look runs all increments that are due."""
    cron: str | None = None
    """A crontab line such as "0 2 * * *", in local time. If set, it replaces `every`."""
    max_wait: Annotated[float, Field(ge=0)] = 3600
    """Seconds after which less than a full window is learnt from."""
    time_limit: Annotated[float, Field(gt=0, le=10**6)] = 3600
    """Seconds after which an increment is given up and its worker replaced."""

    @field_validator("cron")
    @classmethod
    def _is_a_crontab_line(cls, line: str | None) -> str | None:
        if line is not None:
            from cueline.daemon.cron import next_time

            next_time(line, datetime.now())
        return line


class ServeSettings(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """On any address or host name but loopback, all routes but health checks need the token."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    """0 picks a free one."""
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    """Processes that answer requests. Each loads the models for itself."""
    max_queue_seconds: Positive = 1
    """A request that would wait longer than this for its turn gets a 503."""
    cache: Count = 64
    """How many domain models stay loaded."""
    cache_mib: Positive = 256
    """How many MiB of weights stay loaded. Four models always do, if `cache` allows."""
    precision: Literal["auto", "full"] = "auto"
    """auto serves a large classifier in bfloat16 where that is quicker and safe; or full."""
    max_body_mib: Positive = 64
    """Larger requests are refused, packed or unpacked."""
    token_file: Path = Path("state/token")
    """Holds the secret that HTTP clients must show. It is made if missing."""
    learn_from_requests: bool = False
    """Also queue the samples that predictions are asked for. Then any client can steer learning."""

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mib * 2**20)


class LimitSettings(Section):
    labels: Positive | None = None
    """Labels trained on. This and the other limits only score the efficiencies in metrics."""
    samples: Positive | None = None
    """Samples kept for replay."""
    model_mib: Positive | None = None
    """The size of all that serves."""
    training_seconds: Positive | None = None
    """The time that all increments took."""
    sample_ms: Positive | None = None
    """The time to answer one sample."""


class WebhookSettings(Section):
    url: str | None = None
    """Where events are posted, as JSON. null: nowhere."""
    topics: tuple[Topic, ...] = get_args(Topic)
    """Which events: any of hold, refusal, failure (also of accuracy) and rollback."""

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        if url is None or re.fullmatch(r"https?://[\w.:\[\]-]+([/?][!-~]*)?", url, re.ASCII):
            return url
        raise ValueError("Give an http:// or https:// URL, with no user name or spaces in it")


class Settings(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")] = "default"
    """The model's name in URLs: letters, digits, and _ . -"""
    log_format: Literal["text", "json"] = "text"
    """Of the daemon's log on stderr: text, or json for one object on each line."""
    store: StoreSettings = StoreSettings()
    retention: RetentionSettings = RetentionSettings()
    stream: StreamSettings = StreamSettings()
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    learn: LearnSettings = LearnSettings()
    bridge: BridgeSettings = BridgeSettings()
    gate: GateSettings = GateSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    serve: ServeSettings = ServeSettings()
    webhook: WebhookSettings = WebhookSettings()
    limits: LimitSettings = LimitSettings()

    def without_addresses(self) -> Settings:
        """For use elsewhere. Sources and the webhook may hold passwords, and are not for copies."""
        stream = self.stream.model_copy(update={"sources": (), "publish": None})
        return self.model_copy(update={"stream": stream, "webhook": WebhookSettings()})
