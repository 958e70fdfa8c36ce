"""The station: one process that receives from the cameras, grades, stores, and runs the workers handed to it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Protocol

from device import files, memory
from device.clinic import Clinic
from device.erasure import finish_erasures
from device.errors import DamagedError, DeviceError
from device.grading import CRASHED, unreadable
from device.lock import exclusive
from device.retention import free_old_images, sweep_leftovers
from device.screening import UNREAD, Graded, grade_file
from device.settings import Settings
from device.status import Activity, Route, status
from firmware_bridge.decoder import Decoder
from firmware_bridge.errors import NotForGradingError
from firmware_bridge.source import Source, open_sources
from firmware_bridge.spool import Arrival, Spool
from models.engine import Engine
from models.errors import ModelError

Worker = Callable[[threading.Event], None]
"""Runs in a thread of its own until the event is set."""

TICK = 0.25
CHORES_EVERY = 30.0
RETRY_AFTER = 2.0
VERIFY_EVERY = 24 * 3600

log = logging.getLogger(__name__)


class Models(Protocol):
    def version(self, settings: Settings) -> object:
        """Cheap. The engine is loaded again when it changes."""

    def load(self, settings: Settings) -> Engine: ...

    def notices(self) -> Sequence[str]: ...


class Station:
    def __init__(self, clinic: Clinic, models: Models, workers: Sequence[Worker] = ()) -> None:
        self._clinic, self._models, self._workers = clinic, models, workers
        self._settings_stamp = files.stamp(clinic.home.settings)
        self._settings = Settings.load(clinic.home)
        self._sources: list[Source] = []
        self._engine: Engine | None = None
        self._engine_version: object = None
        self._progress: tuple[int, int] | None = None
        self._problem: str | None = None
        self._damage: str | None = None
        self._notices: dict[str, Sequence[str]] = {}
        self._published: Activity | None = None
        self._storing = threading.Lock()

    def run(self, stop: threading.Event, started: float) -> None:
        """Until `stop` is set. A visit opened before `started` must be confirmed again."""
        clinic = self._clinic
        memory.share_one_heap()
        with exclusive(clinic.home), ExitStack() as stack:
            self._decoder = stack.enter_context(Decoder())
            self._spool = stack.enter_context(closing(Spool(clinic.home.spool)))
            self._publish()
            clinic.visits.doubt_open_visit(started)
            finish_erasures(clinic.cases)
            sweep_leftovers(clinic.home)
            # Cameras first: they are answered while the models compile.
            self._open_cameras()
            stack.callback(self._close_cameras)
            for worker in (self._watch, self._verify, *self._workers):
                thread = threading.Thread(target=worker, args=(stop,), daemon=True)
                thread.start()
                stack.callback(thread.join, 10)
            stack.callback(stop.set)
            try:
                self._follow_models()
            except (DeviceError, ModelError) as error:
                self._problem = str(error)
                self._publish()
                raise
            while not stop.is_set():
                self._serve(stop)

    def _serve(self, stop: threading.Event) -> None:
        """Grade the next file. A full disk, a broken model or a damaged database holds it in the spool."""
        try:
            if self._damage:  # the spool outlasts a restore, and a result stored now would not
                raise DamagedError(self._damage)
            self._follow_models()
            if arrival := self._spool.take(TICK):
                self._grade(arrival)
                memory.release()
            self._problem = None
        except (DeviceError, ModelError, OSError) as error:
            cause = f"Cannot store captures: {error.strerror}." if isinstance(error, OSError) else str(error)
            if cause != self._problem:
                log.error("%s", cause)
            self._problem = cause
            stop.wait(RETRY_AFTER)

    def _grade(self, arrival: Arrival) -> None:
        reception = self._clinic.reception
        try:
            self._progress = (0, 1)
            delivery = replace(reception.note(arrival.digest, arrival.origin.began), path=arrival.path)
            graded = self._results(arrival)
            with self._storing:
                stored = reception.record(delivery, graded)
                self._spool.finish(arrival, remember=all(result.status != "unreadable" for _, result in graded))
        except (DeviceError, ModelError, OSError):
            self._spool.put_back(arrival)
            raise
        except Exception as error:  # the file's own fault, so it counts towards giving up on it
            self._spool.put_back(replace(arrival, crashes=arrival.crashes + 1))
            raise DeviceError(f"A capture could not be stored ({type(error).__name__}).") from error
        finally:
            self._progress = None
        for capture in stored:
            log.info("Capture %s is %s, in %d ms", capture.id[:8], capture.result.status, capture.result.ms)

    def _results(self, arrival: Arrival) -> Graded:
        assert self._engine
        if arrival.hopeless:
            return [(arrival.label(UNREAD), unreadable(CRASHED))]
        try:
            return grade_file(
                arrival.path, self._decoder, self._engine, self._clinic.table(), arrival.label, self._advance
            )
        except NotForGradingError as reason:
            log.info("Skipped a file: %s", reason)
            return []

    def _advance(self, done: int, total: int) -> None:
        self._progress = (done, total)

    def _follow_models(self) -> None:
        version = self._models.version(self._settings)
        if self._engine and version == self._engine_version:
            return
        try:
            engine = self._models.load(self._settings)
            self._clinic.table().check(engine.bundle.parts)
            engine.warm_up()
        except (DeviceError, ModelError) as error:
            if self._engine is None:
                raise
            self._notices["models"] = [f"{error} The previous models are still in use."]
        else:
            self._engine, self._notices["models"] = engine, self._models.notices()
            log.info("Grading on %s with bundle %s", engine.backend, engine.bundle.manifest.version)
        self._engine_version = version

    def _watch(self, stop: threading.Event) -> None:
        """Keeps the store and the settings current while a long volume is graded."""
        chores_due, rest = 0.0, 0.0
        while not stop.wait(rest):
            began = time.monotonic()
            try:
                self._follow_settings()
                with self._storing:
                    self._clinic.reception.expect({one.digest: one.origin.began for one in self._spool.waiting()})
                rest = min(max(TICK, 10 * (time.monotonic() - began)), 5)  # a long backlog is dear to list
                if began >= chores_due:
                    chores_due = began + CHORES_EVERY
                    self._chores()
            except Exception as error:
                log.error("Housekeeping failed: %s", error if isinstance(error, DeviceError) else type(error).__name__)
                rest = RETRY_AFTER
            self._publish()

    def _verify(self, stop: threading.Event) -> None:
        """Damage to old records would otherwise show only when someone needs them."""
        while not (self._damage or stop.is_set()):
            with suppress(DeviceError):  # a full disk is no damage
                try:
                    self._clinic.store.verify()
                except DamagedError as error:
                    self._damage = str(error)
            stop.wait(VERIFY_EVERY)

    def _chores(self) -> None:
        storage = self._settings.storage
        memory.release()  # what the workers have freed
        self._clinic.visits.pass_time()
        if storage.keep_images_days:
            free_old_images(self._clinic.cases, storage.keep_images_days)
        if warning := status(self._clinic, storage).disk_warning:
            log.warning("%s", warning)

    def _follow_settings(self) -> None:
        if (stamp := files.stamp(self._clinic.home.settings)) == self._settings_stamp:
            return
        self._settings_stamp, old = stamp, self._settings
        try:
            self._settings, self._notices["settings"] = Settings.load(self._clinic.home), []
        except DeviceError as error:
            self._notices["settings"] = [f"{error} The previous settings are still in use."]
        if self._settings.camera != old.camera:
            self._close_cameras()
            self._open_cameras()

    def _open_cameras(self) -> None:
        self._sources = open_sources(self._settings.camera, self._spool)
        for source in self._sources:
            source.start()

    def _close_cameras(self) -> None:
        for source in self._sources:
            source.stop()

    def _publish(self) -> None:
        """Written only when it changes, to spare flash storage. The lock shows that the station is alive."""
        engine, table = self._engine, self._clinic.table
        table()
        notices = [notice for group in list(self._notices.values()) for notice in group]
        activity = Activity(
            backend=engine.backend if engine else None,
            bundle=engine.bundle.manifest.version if engine else None,
            cameras=tuple(Route(**vars(source.state)) for source in self._sources),
            progress=self._progress,
            notices=(*notices, *(engine.notices if engine else ()), *filter(None, [table.problem])),
            problem=self._problem,
        )
        if activity != self._published:
            for notice in set(activity.notices) - set(self._published.notices if self._published else ()):
                log.warning("%s", notice)
            with suppress(DeviceError):  # on a full disk, the status line measures the disk itself
                self._clinic.store.state.set("activity", activity.model_dump(mode="json"))
                self._published = activity
