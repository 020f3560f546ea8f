"""One call at a time on a pipeline: its scheduler, caches and offloading all hold state."""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, cast
from weakref import WeakKeyDictionary

# By scheduler, so that pipelines made by `from_pipe` share a lock, and a pipeline can still be copied.
_LOCKS: "WeakKeyDictionary[object, RLock]" = WeakKeyDictionary()


def exclusive[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def locked(pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        with _LOCKS.setdefault(pipeline.scheduler, RLock()):
            return method(pipeline, *args, **kwargs)

    return cast(Method, locked)
