"""One station to a home. The kernel lets go of the lock however its holder ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from device.errors import DeviceError
from device.home import Home


@contextmanager
def exclusive(home: Home) -> Iterator[None]:
    # The wait outlasts `is_running`, which takes the lock for an instant.
    lock = FileLock(home.create().lock, timeout=2, mode=0o600)
    try:
        lock.acquire()
    except Timeout as error:
        raise DeviceError(f"A station is already running on {home.root}. Stop it first.") from error
    try:
        yield
    finally:
        lock.release()


def is_running(home: Home) -> bool:
    try:
        with FileLock(home.lock, timeout=0, mode=0o600):
            return False
    except Timeout:
        return True
