"""Where the library's blocking calls run.

Work is a function that holds the arrays it uses, so they live for as long as it runs, whatever becomes of its future.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from ._native import Terms

T = TypeVar("T")

# Less than this is over before anybody could press Ctrl-C, and is not worth a thread.
LONG_BYTES = 64 << 20
# The engine divides the cores among the transfers that are running, so more would only wait there and not here.
_POOL_THREADS = 16


class Transfer(Future[T]):
    """A transfer in the background: a `concurrent.futures.Future` that can also be stopped once it has begun."""

    __module__ = "headrace"

    def __init__(self, terms: Terms) -> None:
        super().__init__()
        self._terms = terms

    def stop(self) -> None:
        """Ends new work. Unless it finishes all the same, its result is an OSError with ECANCELED.

        The arrays are in use until the future is done.
        """
        self._terms.stop()


def _make_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_POOL_THREADS, thread_name_prefix="headrace")


def _forget_inherited_pool() -> None:
    _pools[0] = _make_pool()


_pools = [_make_pool()]
os.register_at_fork(after_in_child=_forget_inherited_pool)


def _prepare(work: Callable[[], T], terms: Terms) -> tuple[Transfer[T], Callable[[], None]]:
    transfer = Transfer[T](terms)
    pending = [work]
    transfer.add_done_callback(lambda _: pending.clear())  # If it is cancelled, `perform` stays in the queue.

    def perform() -> None:
        if not transfer.set_running_or_notify_cancel():
            return
        try:
            # Popped, so that the arrays are let go before anybody hears of the result.
            result = pending.pop()()
        except OSError as error:
            transfer.set_exception(error.with_traceback(None))  # Its frames hold the arrays.
        except BaseException as error:
            transfer.set_exception(error)
        else:
            transfer.set_result(result)

    return transfer, perform


def submit(work: Callable[[], T], terms: Terms) -> Transfer[T]:
    """Queues work for the pool."""
    transfer, perform = _prepare(work, terms)
    try:
        _pools[0].submit(perform)
    except RuntimeError:  # The pool closes when the main thread ends, and other threads may go on.
        if transfer.cancel():
            return spawn(work, terms)
    return transfer


def spawn(work: Callable[[], T], terms: Terms) -> Transfer[T]:
    """Starts work at once, however busy the pool is. A blocking call must not wait behind the user's futures."""
    transfer, perform = _prepare(work, terms)
    try:
        threading.Thread(target=perform, name="headrace").start()
    except RuntimeError:  # There are no threads to be had, as when a checkpoint is saved at exit.
        perform()
    except BaseException:
        abandon([transfer])
        raise
    return transfer


def abandon(transfers: Iterable[Transfer[T]]) -> None:
    """Stops the transfers, and returns once they have let go of their arrays."""
    running = [transfer for transfer in transfers if not transfer.cancel()]
    for transfer in running:
        transfer.stop()
    wait(running)


def run(work: Callable[[], T], terms: Terms, *, long: bool) -> T:
    """Does the work. Python handles signals only on the main thread, and only between calls, so that one just waits."""
    if not long or threading.current_thread() is not threading.main_thread():
        return work()
    transfer = spawn(work, terms)
    try:
        return transfer.result()
    except BaseException:
        abandon([transfer])
        raise
