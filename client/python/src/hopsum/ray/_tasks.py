"""Takes Ray tasks' results in order, and in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import ray
from ray.exceptions import RayTaskError

from hopsum._errors import Error


def result_of(reference: Any) -> Any:
    try:
        # ray.get would give up the task's CPU while it waits, and Ray would start another worker each time.
        return reference.future().result()
    except RayTaskError as error:
        # As it would be on one machine, and not in Ray's wrapping.
        if isinstance(error.cause, Error):
            raise error.cause from None
        raise


def in_order(submissions: Iterable[Any]) -> Iterator[Any]:
    """`submissions` starts a task each time that it is advanced. Ray decides where and when they run.

    Whatever it gives that is not a task's reference only keeps its place in the line. After an error, the few tasks
    under way are left to finish, since Ray 2.61 can abort the driver when a task is cancelled just as it completes.
    """
    pending: deque[Any] = deque()

    def oldest() -> Any:
        entry = pending.popleft()
        return result_of(entry) if isinstance(entry, ray.ObjectRef) else entry

    for entry in submissions:
        pending.append(entry)
        # More than can run, so that no core idles and an autoscaler sees the demand.
        while len(pending) >= 2 * ray.cluster_resources().get("CPU", 0) + 2:
            yield oldest()
    while pending:
        yield oldest()
