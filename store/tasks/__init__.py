"""The tasks that cueline knows, described without Keras. Training is in `daemon/learn/tasks`."""

from cueline.store.tasks.base import TaskType
from cueline.store.tasks.classification import Classify
from cueline.store.tasks.detection import Detect
from cueline.store.tasks.segmentation import Segment

DEFAULT_TASK: TaskType = Classify()
TASK_TYPES: dict[str, TaskType] = {task.name: task for task in (DEFAULT_TASK, Segment(), Detect())}
