"""Choose a backend by timing, check each graph on it, and fall back in the open."""

import hashlib
import importlib
import os
import platform
import shutil
import threading
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from models.bundle import Bundle
from models.errors import BackendError, BundleError
from models.runtimes.backend import Graph, Tensors
from models.runtimes.known_answers import KnownAnswer
from models.runtimes.processor import has_vnni, processor_name

LIBRARIES = ("openvino", "onnxruntime")
TIMED_RUNS = 5
UNUSED_SECONDS = 30 * 24 * 3600


def available_backends() -> list[str]:
    """Every `library:device` that this machine offers."""
    names = []
    for library in LIBRARIES:
        with suppress(ImportError):
            names += [f"{library}:{device}" for device in _library(library).devices()]
    return names


def compile_graph(path: Path) -> Graph:
    """A graph that is not in a bundle yet, on the CPU, for one caller a core."""
    library = next(name for name in available_backends() if name.endswith(":CPU")).removesuffix(":CPU")
    graph: Graph = _library(library).compile_graph(path, "CPU", True, None)
    return graph


class Runtime:
    """The compiled graphs of one bundle. Safe to call from several threads."""

    def __init__(
        self, bundle: Bundle, backend: str | None = None, cache: Path | None = None, parallel: bool = False
    ) -> None:
        self.notices: list[str] = []
        self._bundle, self._parallel = bundle, parallel
        self._cache = _own_folder(cache, bundle) if cache else None
        self._lock = threading.RLock()
        self._graphs: dict[str, Graph] = {}
        self._verified = False
        self._ranking = [_resolve(backend)] if backend else []

    @property
    def backend(self) -> str:
        with self._lock:
            if not self._ranking:
                self._ranking = self._remembered_ranking()
            return self._ranking[0]

    def graph(self, name: str) -> Graph:
        """The graph in the file `name`."""

        def run(inputs: Tensors) -> Tensors:
            while True:
                backend, compiled = self._compiled(name)
                try:
                    return compiled(inputs)
                except Exception as error:  # the runtimes share no exception type
                    if self._still_sound(name, compiled):  # the fault lay in this input, or in a passing lack of memory
                        raise
                    self._give_up(backend, error)

        self._compiled(name)
        return run

    def _compiled(self, name: str) -> tuple[str, Graph]:
        with self._lock:
            while name not in self._graphs:
                backend = self.backend
                try:
                    self._graphs[name] = self._compile(backend, name)
                except BundleError:
                    raise
                except Exception as error:
                    self._give_up(backend, error)
            return self.backend, self._graphs[name]

    def _compile(self, backend: str, name: str) -> Graph:
        if not self._verified:  # graphs load their weights by themselves, so those are checked here
            self._bundle.verify()
            self._verified = True
        library, device = backend.split(":")
        graph: Graph = _library(library).compile_graph(self._bundle.path(name), device, self._parallel, self._cache)
        KnownAnswer.of(self._bundle, name).check(graph)
        return graph

    def _still_sound(self, name: str, graph: Graph) -> bool:
        with suppress(Exception):
            KnownAnswer.of(self._bundle, name).check(graph)
            return True
        return False

    def _give_up(self, backend: str, error: Exception) -> None:
        with self._lock:
            if self._ranking == [backend]:
                raise BackendError(f"{_notice(backend, error)} Run `retriage doctor`.") from error
            if backend in self._ranking:  # another thread may have given it up already
                self.notices.append(_notice(backend, error))
                self._ranking.remove(backend)
                self._graphs.clear()

    def _remembered_ranking(self) -> list[str]:
        memory = self._cache / "backends.txt" if self._cache else None
        if memory and memory.exists() and (ranking := memory.read_text().split()):
            return ranking
        ranking = self._timed_ranking()
        # A backend that failed may work after a reboot, and its failure must stay in view until it does.
        if memory and not self.notices:
            with suppress(OSError):  # nor may a full disk stop grading
                partial = memory.with_suffix(f".{os.getpid()}")
                partial.write_text("\n".join(ranking))
                partial.replace(memory)
        return ranking

    def _timed_ranking(self) -> list[str]:
        name = _yardstick(self._bundle)
        inputs = KnownAnswer.of(self._bundle, name).inputs
        seconds = {}
        for backend in available_backends():
            try:
                graph = self._compile(backend, name)
                seconds[backend] = min(_time(graph, inputs) for _ in range(TIMED_RUNS))
            except BundleError:
                raise
            except Exception as error:
                self.notices.append(_notice(backend, error))
        if not seconds:
            raise BackendError(" ".join(["No backend can run the models.", *self.notices, "Run `retriage doctor`."]))
        return sorted(seconds, key=seconds.__getitem__)


def _library(name: str) -> Any:
    return importlib.import_module(f"models.runtimes.{name}_backend")


def _resolve(wanted: str) -> str:
    """A backend's full name from what a user typed. A library's name alone means its CPU."""
    library, _, device = wanted.strip().lower().partition(":")
    if library in LIBRARIES:
        with suppress(ImportError):
            for offered in _library(library).devices():
                if offered.lower() == (device or "cpu"):
                    return f"{library}:{offered}"
    raise BackendError(f"There is no backend {wanted!r} here. Choose from {', '.join(available_backends())}.")


def _yardstick(bundle: Bundle) -> str:
    """The graph to time backends on: the Swin-T that most scans use, if the bundle has one."""
    graphs = [name for name in bundle.files if name.endswith(".onnx")]
    return min(graphs, key=lambda name: ("swin" not in name, len(name)))


def _time(graph: Graph, inputs: Tensors) -> float:
    start = time.perf_counter()
    graph(inputs)
    return time.perf_counter() - start


def _notice(backend: str, error: Exception) -> str:
    return f"{backend} is not in use: {' '.join(str(error).split())[:200]}."


def _own_folder(cache: Path, bundle: Bundle) -> Path | None:
    """Compiled graphs and timings hold for one set of weights, runtime versions and hardware only."""
    facts = [digest for name, digest in bundle.files.items() if name.endswith((".onnx", ".weights"))]
    facts += [platform.machine(), platform.release(), processor_name(), str(has_vnni())]
    for package in (*LIBRARIES, "onnxruntime-gpu", "tensorrt"):
        with suppress(metadata.PackageNotFoundError):
            facts.append(package + metadata.version(package))
    folder = cache / hashlib.sha256(" ".join(facts).encode()).hexdigest()[:16]
    with suppress(OSError):  # a read-only home costs time, not results
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(folder)
        for other in cache.glob("[0-9a-f]" * len(folder.name)):  # each update leaves hundreds of megabytes behind
            if folder.stat().st_mtime - other.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(other)
    return folder if os.access(folder, os.W_OK) else None
