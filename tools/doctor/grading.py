"""The bundle, the referral table and every backend."""

import timeit
from collections.abc import Iterator
from functools import partial

from device import bundles
from device.home import Home
from device.settings import Settings
from device.triage import Table
from models.bundle import Bundle
from models.errors import BackendError
from models.runtimes.known_answers import KnownAnswer
from models.runtimes.runtime import Runtime, available_backends
from tools.doctor.check import Check

TIMED_RUNS = 3


def bundle(home: Home) -> Iterator[Check]:
    active = bundles.active(home)
    active.verify()
    kind = "with this site's adaptation, " if active.parent else ""
    name = f"{active.manifest.version} ({active.hash[:12]})"
    yield Check("bundle", "ok", f"{name}, {kind}{len(active.files)} files match their hashes.")
    yield from (Check("bundle", "warning", notice) for notice in bundles.notices(home))


def table(home: Home) -> Iterator[Check]:
    rules = Table.load(home)
    rules.check(bundles.active(home).parts)
    if rules.signed:
        yield Check("table", "ok", f"Covers every class; signed off on {rules.signed.on}.")
    else:
        yield Check(
            "table", "warning", "No clinician has signed off the referral table. Run `retriage table sign NAME`."
        )


def backends(home: Home) -> Iterator[Check]:
    """A wrong backend is a failure only if the station has no other to fall back on."""
    active, chosen = bundles.active(home), Settings.load(home).grading.backend
    wanted = Runtime(active, chosen).backend if chosen else None
    working = False
    for backend in available_backends():
        try:
            times = _milliseconds(active, Runtime(active, backend, home.cache))
        except BackendError as error:
            cause = str(error).removesuffix(" Run `retriage doctor`.")
            fix = "Remove `backend` from the settings." if backend == wanted else "Update its driver or runtime."
            yield Check(f"backend {backend}", "failed" if backend == wanted else "warning", f"{cause} {fix}")
        else:
            working, slowest = True, max(times, key=times.__getitem__)
            message = f"{len(times)} graphs give their known answers. Slowest: {slowest}, {times[slowest]:.0f} ms."
            yield Check(f"backend {backend}", "ok", message, times)
    if not working:
        yield Check("backends", "failed", "No backend can run the models. Install onnxruntime or openvino again.")


def _milliseconds(active: Bundle, runtime: Runtime) -> dict[str, float]:
    times = {}
    for name in (name for name in active.files if name.endswith(".onnx")):
        graph, inputs = runtime.graph(name), KnownAnswer.of(active, name).inputs
        times[name] = round(1000 * min(timeit.repeat(partial(graph, inputs), number=1, repeat=TIMED_RUNS)), 1)
    return times
