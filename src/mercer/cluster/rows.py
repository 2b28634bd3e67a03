"""A Dask array dealt out to the workers, one part each, and calls that outlast a lost worker."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from mercer.cluster.part import Part, checked, stacked
from mercer.kernels.algebra import Kernel
from mercer.kernels.rows import SpreadRows
from mercer.runtime.arrays import Floats, Indices, Matrix
from mercer.runtime.threads import check_cancelled

# Pieces for each part, so that the parts come out even, and each gets some of every class.
_PIECES_A_PART = 8
_MOST_LOSSES = 4  # Of one part in one call. More would mean that the part kills its workers.
_POLL_SECONDS, _WAIT_FOR_WORKERS = 0.25, 120


def active_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


@contextmanager
def spread(X: Any, client: Any) -> Iterator["ClusterRows"]:
    """Whatever happens in the block, nothing of it stays on the cluster."""
    rows = ClusterRows(client)
    try:
        rows.load(X)
        yield rows
    finally:
        rows.close()


def _strided(chunk: Matrix, start: int, step: int) -> Matrix:
    return chunk[start::step].copy() if step > 1 else chunk


class ClusterRows(SpreadRows):
    """Row r is row `place_of[r]` of part `part_of[r]`."""

    def __init__(self, client: Any) -> None:
        self._client, self._lock = client, threading.Lock()
        self._futures: list[Any] = []  # The checked chunks.
        self._actors: dict[int, tuple[Any, Any]] = {}  # Each part's future and its actor.
        self._kernel: tuple[Kernel | None, Matrix | None] = None, None

    def load(self, X: Any) -> None:
        from dask import delayed

        # Keys of its own, so that closing touches nothing that the user has persisted.
        blocks, name = np.ravel(X.to_delayed()), f"mercer-{uuid.uuid4().hex}"
        tasks = [delayed(checked)(b, dask_key_name=(name, k)) for k, b in enumerate(blocks)]
        self._futures = self._client.compute([*tasks, delayed(list)([t.shape for t in tasks])])
        self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
        chunks, shapes = self._futures[:-1], self._futures[-1].result()
        sizes = [rows for rows, _ in shapes]
        self.shape = sum(sizes), max(width for _, width in shapes)
        if not self.shape[0]:
            raise ValueError("X has no rows.")
        self._deal(chunks, sizes)
        for part in self.parts:
            self._start(part, self._homes[part])

    def _deal(self, chunks: list[Any], sizes: list[int]) -> None:
        """By the sizes and the workers' threads alone, so that a fit repeats exactly."""
        workers = sorted(self._client.nthreads().items(), key=lambda item: (-item[1], item[0]))
        threads = np.array([count for _, count in workers])
        largest = max(1, self.shape[0] // (_PIECES_A_PART * len(workers)))
        self.part_of, self.place_of = np.empty((2, self.shape[0]), np.int32)
        loads, first = np.zeros(len(workers), int), 0
        self._pieces: dict[int, list[Any]] = {}
        for chunk, size in zip(chunks, sizes, strict=True):
            step = min(-(-size // largest), len(workers) * _PIECES_A_PART)
            for start in range(step):
                rows = np.arange(first + start, first + size, step)
                part = int(((loads + len(rows)) / threads).argmin())
                self.part_of[rows], self.place_of[rows] = part, loads[part] + np.arange(len(rows))
                self._pieces.setdefault(part, []).append((chunk, start, step))
                loads[part] += len(rows)
            first += size
        self.parts, self._homes = sorted(self._pieces), [address for address, _ in workers]

    def _start(self, part: int, home: str | None) -> None:
        submit = partial(self._client.submit, pure=False)
        pieces = [submit(_strided, *piece) for piece in self._pieces[part]]
        where = {"workers": [home], "allow_other_workers": True} if home else {}
        self._actors[part] = submit(Part, pieces, *self._kernel, actor=True, **where), None

    def close(self) -> None:
        """Not left to the garbage collector, since a traceback may keep all this alive."""
        if self._client.status == "running":
            self._client.cancel([future for future, _ in self._actors.values()], force=True)
        for future in self._futures:
            future.release()

    def call(
        self, function: Callable[..., Any], arguments: Mapping[int, tuple[Any, ...]]
    ) -> list[Any]:
        """`function(part, *arguments[part])` on each of those parts, side by side."""
        asked = {part: self._ask(part, function, own) for part, own in arguments.items()}
        results = []
        for part, own in arguments.items():
            for _ in range(_MOST_LOSSES):
                future, pending = asked[part]
                if (answer := self._wait(future, pending)) is not None:
                    break
                self._replace(part, future)
                asked[part] = self._ask(part, function, own)
            else:
                raise RuntimeError(
                    f"A part of X has lost its worker {_MOST_LOSSES} times running. Do the workers "
                    "have memory for it, or was it scattered to one that has gone?"
                )
            if answer[1] is not None:
                raise answer[1]
            results.append(answer[0])
        return results

    def _ask(self, part: int, function: Any, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        """The part's future, and its pending answer or None if it is lost."""
        with self._lock:
            future, actor = self._actors[part]
            try:
                actor = actor or self._started(future)
                self._actors[part] = future, actor
                return future, (actor, actor.answer(function, *arguments))
            except (RuntimeError, OSError, CancelledError):
                check_cancelled()
                return future, None

    def _started(self, future: Any) -> Any:
        while True:
            check_cancelled()
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)

    def _wait(self, future: Any, pending: Any) -> Any:
        """None if the worker is lost. Dask would then wait for ever, or raise any error."""
        while pending is not None:
            actor, answer = pending
            try:
                return answer.result(_POLL_SECONDS)
            except TimeoutError:
                check_cancelled()
                if future.status != "finished" or actor._address not in self._client.nthreads():
                    return None
            except Exception:
                return None
        return None

    def _replace(self, part: int, lost: Any) -> None:
        with self._lock:
            if self._actors[part][0] is lost:  # Another thread may have been first.
                self._client.cancel([lost], force=True)
                self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
                busy = {actor._address for _, actor in self._actors.values() if actor}
                self._start(part, min(self._client.nthreads().keys() - busy, default=None))

    def split(self, rows: Indices) -> dict[int, Indices]:
        """Each part's places among these rows."""
        owners = self.part_of[rows]
        return {part: at for part in self.parts if len(at := np.flatnonzero(owners == part))}

    def __getitem__(self, rows: Indices) -> Matrix:
        shares = self.split(rows) or {self.parts[0]: rows}
        blocks = self.call(Part.rows, {p: (self.place_of[rows[at]],) for p, at in shares.items()})
        return stacked(blocks)[np.concatenate(list(shares.values())).argsort()]

    def total(self, function: Callable[[Matrix, Floats], Any], weights: Floats) -> Any:
        arguments = {}
        for part, rows in self.split(np.arange(len(weights))).items():
            arguments[part] = function, weights[rows[self.place_of[rows].argsort()]]
        return sum(self.call(Part.apply, arguments))

    def prepare(self, kernel: Kernel, origin: Matrix | None) -> list[Any]:
        """What each part's `prepare` returns."""
        found = self.call(Part.prepare, dict.fromkeys(self.parts, (kernel, origin)))
        self._kernel = kernel, origin
        return found
