"""From a file to its captures. A reader, and the library behind it, is imported only when a file needs it."""

import logging
import stat
import warnings
from importlib import import_module
from pathlib import Path

from firmware_bridge.capture import Capture
from firmware_bridge.errors import BridgeError, UnreadableError
from firmware_bridge.formats.signatures import identify
from firmware_bridge.limits import check_bytes

# These libraries quote header values, which may name the patient.
warnings.filterwarnings("ignore", module=r"pydicom\.|PIL\.TiffImagePlugin")
logging.getLogger("pydicom").propagate = False


def read(path: Path) -> list[Capture]:
    """At least one capture, decoded in this process. `firmware_bridge.decoder` does the same in isolation.

    Raises `UnreadableError` or `NotForGradingError`, whose messages hold nothing from the file but numbers.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("This is not a file.")
        check_bytes(status.st_size)
        form = identify(path)
    except OSError as error:
        raise UnreadableError(f"The file cannot be opened: {error.strerror}.") from error
    if form.reader is None:
        raise form.refusal()
    try:
        captures: list[Capture] = import_module(f"{__name__}.{form.reader}").read(path)
    except BridgeError:
        raise
    except MemoryError as error:
        raise UnreadableError(f"This {form.name} needs too much memory. Export a smaller scan.") from error
    except Exception as error:  # Decoders raise anything at all on damaged input.
        raise UnreadableError(f"This {form.name} is damaged or cut short. Export it again.") from error
    return captures
