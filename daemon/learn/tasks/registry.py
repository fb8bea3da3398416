"""The training side of each task in `cueline.store.tasks`, by the task's name."""

from cueline.daemon.learn.tasks.base import Task
from cueline.daemon.learn.tasks.classification import Classification
from cueline.daemon.learn.tasks.detection import Detection
from cueline.daemon.learn.tasks.segmentation import Segmentation
from cueline.store.manifest import Spec

TASKS: dict[str, type[Task]] = {
    "classify": Classification,
    "segment": Segmentation,
    "detect": Detection,
}


def task_of(spec: Spec) -> Task:
    return TASKS[spec.task].of(spec)
