"""Worker processes on this machine.

`multiprocessing` either forks, which PyTorch's threads do not survive, or imports the caller's
script again, which needs a `__main__` guard. These workers are new interpreters that import
rgbdet alone.
"""

from __future__ import annotations

import io
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from types import FunctionType
from typing import Any, TypeVar

from tqdm import tqdm

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

IMPORTABLE = sys.stdlib_module_names | {"rgbdet", "msgspec", "numpy", "torch"}
ONE_THREAD = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"
# Ctrl-C reaches the whole process group. The parent handles it, and ends its workers.
WORKER = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from rgbdet.parallel.processes import serve; serve()"
)


class PoolUnavailable(Exception):
    """The work cannot go on in other processes, though it can in this one. It says why."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Importing the caller's own code in a worker could run the caller's program again."""
        is_code = isinstance(value, type | FunctionType)
        if is_code and str(value.__module__).partition(".")[0] not in IMPORTABLE:
            raise PoolUnavailable(f"{value.__qualname__} exists only in this process")
        return NotImplemented


def _pickled(value: object) -> bytes:
    try:
        _Pickler(buffer := io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise PoolUnavailable(f"the work cannot be sent to another process ({error})") from error
    return buffer.getvalue()


class _Worker:
    def __init__(self, log: Callable[[str], None]) -> None:
        settings = dict.fromkeys(ONE_THREAD, "1")
        settings |= {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
        pipe = subprocess.PIPE
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", WORKER],
            stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | settings,
        )  # fmt: skip
        self.relay = threading.Thread(target=self._relay, args=[log], daemon=True)
        self.relay.start()

    def _relay(self, log: Callable[[str], None]) -> None:
        """Line by line, so that workers do not write over each other, and notebooks show it."""
        with io.TextIOWrapper(self.process.stderr, "utf-8", "replace") as lines:
            for line in filter(None, map(str.rstrip, lines)):
                with suppress(OSError, ValueError):  # A pipe that nobody drains stops the worker.
                    log(line)

    def call(self, task: bytes, item: bytes) -> Any:
        try:
            pickle.dump((task, item), self.process.stdin)
            self.process.stdin.flush()
            result = pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise PoolUnavailable("a worker process ended, perhaps for lack of memory") from error
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.relay.join()
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close()


class ProcessPool:
    """Up to `size` workers, which start when first needed. log: takes each line that they print."""

    def __init__(self, size: int, log: Callable[[str], None]) -> None:
        self.size, self.log, self.workers = size, log, list[_Worker]()

    def map(self, work: Callable[[C, T], R], common: C, items: Sequence[T]) -> Iterator[R]:
        """`work(common, item)` for each item, as they finish. Any exception ends all workers."""
        task, idle = _pickled((work, common)), queue.SimpleQueue[_Worker]()

        def call(item: T) -> R:
            worker = idle.get()
            try:
                return worker.call(task, _pickled(item))
            finally:
                idle.put(worker)

        with ThreadPoolExecutor(self.size) as threads:
            try:
                while len(self.workers) < min(self.size, len(items)):
                    self.workers.append(_Worker(self.log))
                for worker in self.workers:
                    idle.put(worker)
                for future in as_completed([threads.submit(call, item) for item in items]):
                    yield future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.close()
                raise

    def close(self) -> None:
        while self.workers:
            self.workers.pop().close()


def serve() -> None:
    """A worker's main loop: tasks arrive on standard input, and results leave on its output."""
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What libraries print must not mix with the results.
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would leak.
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError):
        while True:
            task, item = pickle.load(sys.stdin.buffer)
            try:
                work, common = pickle.loads(task)
                result = work(common, pickle.loads(item))
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                result = error
            results.write(pickle.dumps(result))
            results.flush()


def _exit_with_parent(parent: int) -> None:
    """A worker that outlived a killed parent would keep its run's folder locked."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
