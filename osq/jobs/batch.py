"""Many files at once, on processes or on Dask workers."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from osq.errors import InputError, OptionError, OsqError
from osq.io import storage
from osq.jobs import cluster
from osq.runtime.wording import blamed, explain
from osq.runtime.work import Work

_MOST_WINDOWS_WORKERS = 61
# Small files travel in parcels, so that handing them out costs less than their work.
_PARCEL_BYTES, _LEAST_BYTES = 1 << 18, 1 << 12


class Task(NamedTuple):
    """One file's work. `run` must survive pickling. `size` is the input's, where that is known."""

    label: str
    output: str | None
    run: Callable[[Work], Any]
    size: int | None = None


class Failure(NamedTuple):
    """`file` is empty where no single one is to blame."""

    file: str
    cause: str

    def __str__(self) -> str:
        return blamed(self.file, self.cause) if self.file else self.cause


def check_outputs(tasks: Sequence[Task]) -> None:
    """Refuses two tasks with one output, and an output that is another task's input."""
    folders: dict[str, str] = {}

    def identity(location: str) -> str:
        folder, name = os.path.split(location)
        if folder not in folders:
            folders[folder] = storage.identity(folder)
        is_link = os.path.islink(location)  # noqa: PTH114
        return (
            storage.identity(location) if is_link else os.path.normcase(f"{folders[folder]}/{name}")
        )

    writing = [(task.label, task.output) for task in tasks if task.output is not None]
    inputs = {identity(task.label) for task in tasks} if writing else set()
    seen: dict[str, str] = {}
    for label, location in writing:
        output = identity(location)
        if output in seen:
            raise OptionError(f"{seen[output]} and {label} would both become {location}")
        if output in inputs:
            raise InputError(f"{location} is an input, and is never overwritten")
        seen[output] = label


def run(
    tasks: Iterable[Task],
    work: Work,
    scheduler: str | None = None,
    prepare_worker: Callable[[Any], None] | None = None,
) -> Iterator[tuple[Task, Any]]:
    """Yields each task as it ends, with its result or its `Failure`.

    Each local worker first calls `prepare_worker` with a lock that they all share.
    """
    total = sum(task.size or 0 for task in tasks) if isinstance(tasks, Sequence) else 0
    waiting, outputs = _parcels(tasks), list[str]()
    first = list(islice(waiting, _most_workers(work.threads)))
    workers, waiting = len(first), chain(first, waiting)

    def submit(pool: "_Processes | cluster.Cluster", parcel: list[Task]) -> Future[Any]:
        outputs.extend(task.output for task in parcel if task.output)
        # A file that is much of all the work gets as much of the cores.
        weight = sum(task.size or 0 for task in parcel) / max(total, 1)
        threads = max(work.threads // workers, round(work.threads * weight))
        share = replace(work, threads=1 if scheduler else threads, progress=None)
        return pool.submit(_attempt_all, parcel, share)

    try:
        if workers <= 1 and not scheduler:
            for task in chain.from_iterable(waiting):
                outputs += [task.output] if task.output else []
                yield task, _attempt(task, work)
            return
        running: dict[Future[Any], list[Task]] = {}
        with (
            cluster.connected(scheduler)
            if scheduler
            else _processes(workers, prepare_worker) as pool
        ):
            while True:
                for parcel in islice(waiting, max(2 * pool.slots() - len(running), 0)):
                    running[submit(pool, parcel)] = parcel
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    if future.cancelled():
                        raise InputError(f"the scheduler at {scheduler} has gone away")
                    parcel = running.pop(future)
                    yield from zip(parcel, _results(pool, future, parcel), strict=True)
    finally:
        storage.remove_partials(outputs)


def _most_workers(threads: int) -> int:
    return min(threads, _MOST_WINDOWS_WORKERS) if sys.platform == "win32" else threads


def _parcels(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    parcel, size = list[Task](), 0
    for task in tasks:
        parcel.append(task)
        size += _PARCEL_BYTES if task.size is None else max(task.size, _LEAST_BYTES)
        if size >= _PARCEL_BYTES:
            yield parcel
            parcel, size = [], 0
    if parcel:
        yield parcel


def _attempt(task: Task, work: Work) -> Any:
    try:
        return task.run(work)
    except Exception as error:  # Whatever is wrong with one file, the others go on.
        return Failure(task.label, explain(error))


def _attempt_all(parcel: list[Task], work: Work) -> list[Any]:
    return [_attempt(task, work) for task in parcel]


def _results(
    pool: "_Processes | cluster.Cluster", future: Future[Any], parcel: list[Task]
) -> list[Any]:
    try:
        return pool.result(future)
    except OsqError:
        raise
    except Exception as error:  # Its worker died.
        return [Failure(task.label, explain(error)) for task in parcel]


class _Processes(NamedTuple):
    executor: ProcessPoolExecutor
    workers: int

    def slots(self) -> int:
        return self.workers

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self.executor.submit(function, *arguments)
        except BrokenExecutor as error:
            raise InputError(
                "a worker was killed, perhaps for lack of memory; the same command goes on"
            ) from error

    def result(self, future: Future[Any]) -> Any:
        return future.result()


@contextmanager
def _processes(workers: int, prepare: Callable[[Any], None] | None) -> Iterator[_Processes]:
    # A fork would inherit the threads of lazrs and of ONNX Runtime in a broken state.
    context = multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker, (prepare, context.Lock())) as pool:
        try:
            yield _Processes(pool, workers)
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
            raise


def _start_worker(prepare: Callable[[Any], None] | None, lock: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if prepare:
        prepare(lock)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
