"""The library's `map(function, parts)` as Ray tasks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray

from jurybox.errors import InputError, WorkLeft


@ray.remote(max_retries=10)  # Spot nodes come and go.
def _apply(function: Callable[[Any], Any], part: Any) -> Any:
    return function(part)


class TaskMap:
    """Gives results in order. The function, with any arrays bound to it, is stored once for all parts."""

    def __call__(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        shared = ray.put(function)
        for pending in [_apply.remote(shared, part) for part in parts]:
            try:
                yield ray.get(pending)
            except ray.exceptions.RayTaskError as error:
                raise users_cause(error) from None


def users_cause(error: BaseException) -> BaseException:
    """The error meant for the user inside one of Ray's wrappers, else the error itself."""
    cause = getattr(error, "cause", None)
    return cause if isinstance(cause, InputError | WorkLeft) else error
