"""The tasks of a command: one for each file, with the name of its output."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from osq.jobs.batch import Failure, Task

#: Takes the labels of the tasks that have succeeded, and returns further failures.
Step = Callable[[Collection[str]], list[Failure]]


@dataclass
class Plan:
    """`several` says that a failure is listed, and that outputs which are right are left alone.

    `failures` are known before any task runs. `saving` follows the tasks even if they are
    interrupted, and `finishing` only if they are not.
    """

    several: bool
    tasks: list[Task] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    saving: list[Step] = field(default_factory=list)
    finishing: list[Step] = field(default_factory=list)
