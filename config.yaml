# cueline's settings. Relative paths start at this file's folder. Restart the daemon after a change.
# An environment variable overrides a key: CUELINE_SERVE__PORT=9000 sets serve.port.
# The model's name in URLs: letters, digits, and _ . -
name: "default"
# Of the daemon's log on stderr: text, or json for one object on each line.
log_format: "text"

store:
  # sqlite:///FILE on a local disk, not a network mount; or postgresql://USER@HOST/DATABASE.
  url: "sqlite:///state/cueline.db"
  # Where weights and samples go: a folder, or s3://BUCKET/PREFIX.
  blobs: "state/blobs"
  # A trainer that is silent for this long is replaced by a daemon that stands by.
  lease_seconds: 30

retention:
  # Older versions than the last so many lose their weights. null, with keep_days: none does.
  keep_versions: null
  # The same by age. With both set, a version that either would keep is kept.
  keep_days: null
  # Beyond this, the inputs of the oldest consumed samples are deleted. null: never.
  samples_gib: 10
  # Beyond this, the oldest files in stream.processed are deleted. null: never.
  processed_gib: 10
  # Beyond this, consumed samples go first, then the oldest weights. null: no budget.
  budget_gib: null
  # With less disk free, adaptation pauses; with under half of it, so does taking in samples.
  min_free_mib: 200

stream:
  # Folder that is watched for arrays, tables and images.
  inbox: "inbox"
  # Where a file is moved once its samples are stored.
  processed: "processed"
  # Where an unusable file is moved, beside a note that says why.
  rejected: "rejected"
  # Seconds that a half-written file may lie unchanged, or an image wait for a manifest.
  patience: 600
  # Cameras and topics to read: ["rtsp://USER:${PASSWORD}@HOST/PATH", "mqtt://HOST/TOPIC"].
  sources: []
  # Seconds without a new frame or a usable message, after which a source counts as silent.
  silence: 300
  # Where the prediction for each of their samples goes: "mqtt://HOST/TOPIC". null: nowhere.
  publish: null
  # The certificates that an mqtts:// broker is checked against. null: the system's.
  ca_file: null
  # The context repeats after this much, such as 24 or 360. Fixed by init.
  period: null
  # How much context one model covers. Fixed by init.
  domain_width: null

data:
  # The column of labels. null: the one named label, class, target or y.
  label: null
  # The column of contexts, two as "date+time", or "none". null: context, timestamp or such.
  context: null
  # The feature columns, in the model's order. null: the source's. Fixed by init.
  columns: null
  # The names of all columns, in order, for tables that have no header.
  header: null
  # Columns whose numbers are codes, not amounts. Read by init.
  categories: []
  # Where the clock hangs, such as Europe/Berlin. null: this machine's zone. Fixed by init.
  time_zone: null
  # What times are counted in: seconds, minutes, hours or days. null: hours. Fixed by init.
  time_unit: null
  # How to read 01/02/2024: day-first or month-first. null: as the other dates show.
  date_order: null
  # The decimal mark, for 1,234: point or comma. null: as the other numbers show.
  decimal: null
  # Of tables saved as text, such as cp1252 or utf-16.
  encoding: "utf-8"
  # A regular expression whose group is the context in an image's name: "angle([0-9]+)".
  name_pattern: null
  # Images are scaled down to this longest side. null: 128, or 512 to detect. Read by init.
  image_side: null
  # Frames a second that are taken from a video or a camera. 0.1 is one in ten seconds.
  frame_rate: 1
  # The bits that the camera fills in a 16-bit grey image. null: all 16. Fixed by init.
  bit_depth: null

model:
  # classify, segment or detect. null: --model's, else classify. Only init reads this section.
  task: null
  # resnet18, resnet50, a folder of weights, or none. null: resnet18 to detect, else none.
  backbone: null
  # The value of a mask's unlabelled pixels. null: 255, unless the masks are black and white.
  void: null
  # The names of --model's outputs, in order. null: the source's sorted labels, else 0, 1, 2.
  classes: null
  # What --model takes: "0:255", "0:1" or "-1:1". null: the source shows it, else "0:255".
  pixels: null
  # The last layer of --model that stays frozen. null: the preprocessing.
  trunk_end: null
  # The last layer of --model before the head. null: the head is its last layer with weights.
  encoder_end: null

learn:
  # auto chooses by evidence; or coss, restyle, tracker, iada or iada-sdm. May change freely.
  method: "auto"
  # Seeds all randomness.
  seed: 0
  # Samples in one increment. null: a fifth of the source, from 20 to 1,000.
  window: null
  # Train on shifted, cut and blended inputs. Without it, errors pile up.
  noise: true
  # Epochs of version 1 on the source (the thesis's o). null: sized from the source.
  opening_epochs: null
  # Adapt only the last layer, as the thesis's CUEB does. Read by init.
  frozen_trunk: false

  coss:
    # Training passes for each new sample (the thesis's n), up to a fifth of the source.
    passes: 10
    # How often to label and train after a gap of a domain or more; fewer after a smaller one.
    rounds: 5
    # Adam's peak rate; it falls to zero within each increment.
    learning_rate: 0.004
    # Samples whose pseudo-label is less sure than this are left out (the thesis's c).
    confidence: 0
    # Epochs on the source after each increment (the thesis's r).
    source_epochs: 0
    # Share of each batch that comes from earlier windows.
    replay: 0.6
    # Pseudo-labels are smoothed over this many similar samples.
    neighbours: 10
    # Also train on source samples, for as long as they resemble the stream.
    anchor: true
    # Give those source images the stream's light and sharpness.
    restyle: true

  restyle:
    # Training passes for each new sample. Half of them are over restyled source images.
    passes: 6
    # Adam's peak rate for a network with batch normalisation. Others take that of coss.
    learning_rate: 0.00025

  iada:
    # Training passes for each new sample.
    passes: 15
    # Adam's peak rate for the encoder.
    learning_rate: 0.0002

bridge:
  # Let `run` and `run --once` bridge by themselves, when images are held behind a new light.
  auto: true
  # ssup or shalfs. null: ssup, if the store has labelled samples.
  method: null
  # Training steps for the translator.
  translator_steps: 800
  # For ssup: training steps for the model.
  steps: 600
  # For ssup: how many samples are generated. null: ten windows.
  generated: null
  # For ssup: real samples for each generated one. null: 1/3 if both sides may come.
  real_ratio: null

gate:
  # Screen samples and check candidates. Turn it off only to reproduce the papers.
  enabled: true
  # How unlike the known ones samples may be: 0 is as alike as usual, 1 takes anything.
  tolerance: 0.3
  # Self-training needs the source to lie less densely on its class boundaries (1: no gap).
  max_crowding: 0.7
  # A candidate must agree with its parent on this share of the samples.
  min_agreement: 0.7

schedule:
  # Seconds between looks at the inbox. Each look runs all increments that are due.
  every: 60
  # A crontab line such as "0 2 * * *", in local time. If set, it replaces `every`.
  cron: null
  # Seconds after which less than a full window is learnt from.
  max_wait: 3600
  # Seconds after which an increment is given up and its worker replaced.
  time_limit: 3600

serve:
  # On any address or host name but loopback, all routes but health checks need the token.
  host: "127.0.0.1"
  # 0 picks a free one.
  port: 8000
  # Processes that answer requests. Each loads the models for itself.
  workers: 1
  # A request that would wait longer than this for its turn gets a 503.
  max_queue_seconds: 1
  # How many domain models stay loaded.
  cache: 64
  # How many MiB of weights stay loaded. Four models always do, if `cache` allows.
  cache_mib: 256
  # auto serves a large classifier in bfloat16 where that is quicker and safe; or full.
  precision: "auto"
  # Larger requests are refused, packed or unpacked.
  max_body_mib: 64
  # Holds the secret that HTTP clients must show. It is made if missing.
  token_file: "state/token"
  # Also queue the samples that predictions are asked for. Then any client can steer learning.
  learn_from_requests: false

webhook:
  # Where events are posted, as JSON. null: nowhere.
  url: null
  # Which events: any of hold, refusal, failure (also of accuracy) and rollback.
  topics: ["hold", "refusal", "failure", "rollback"]

limits:
  # Labels trained on. This and the other limits only score the efficiencies in metrics.
  labels: null
  # Samples kept for replay.
  samples: null
  # The size of all that serves.
  model_mib: null
  # The time that all increments took.
  training_seconds: null
  # The time to answer one sample.
  sample_ms: null
