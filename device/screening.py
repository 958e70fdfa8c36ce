"""From files to results: one file at a time for the station, or many at once for `screen` and `import`."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from device.grading import grade, unreadable
from device.result import Result
from device.triage import Table
from firmware_bridge.capture import Capture
from firmware_bridge.decoder import Decoder
from firmware_bridge.errors import UnreadableError
from models.engine import Engine

T = TypeVar("T")
R = TypeVar("R")
Graded = list[tuple[Capture, Result]]

UNREAD = Capture((), series=-1)
"""Stands for a file that gave no capture. Its id is its own, so that a second try which succeeds is not a repeat."""


def grade_file(
    path: Path,
    decoder: Decoder,
    engine: Engine,
    table: Table,
    label: Callable[[Capture], Capture] = lambda capture: capture,
    progress: Callable[[int, int], None] | None = None,
) -> Graded:
    """Raises `NotForGradingError` for a report, a localiser or the like, which is no failed capture."""
    started = time.perf_counter()
    try:
        captures = [label(capture) for capture in decoder.read(path)]
    except UnreadableError as error:
        return [(label(UNREAD), unreadable(str(error)))]
    decoding = round(1000 * (time.perf_counter() - started) / len(captures))
    results = [grade(capture, engine, table, progress) for capture in captures]
    return [(one, replace(result, ms=result.ms + decoding)) for one, result in zip(captures, results, strict=True)]


def in_order(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like `Executor.map`, but never far ahead of its reader, so that memory is flat and Ctrl-C is quick."""
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[R]] = deque()
    try:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 8 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
