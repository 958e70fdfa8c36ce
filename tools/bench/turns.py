"""Time jobs against each other."""

import itertools
import statistics
import time
from collections.abc import Callable, Mapping

Job = Callable[[], object]


def in_turns(jobs: Mapping[str, tuple[Job, int]], rounds: int) -> dict[str, float]:
    """Median milliseconds an item. Jobs alternate, so a noisy spell slows them alike; the first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _, (name, (job, items)) in itertools.product(range(rounds + 1), jobs.items()):
        started = time.perf_counter()
        job()
        times[name].append(1000 * (time.perf_counter() - started) / items)
    return {name: statistics.median(values[1:]) for name, values in times.items()}
