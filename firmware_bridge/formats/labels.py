"""What any vendor's header says about a scan: which eye, which patient, what scale, and whether it is of the macula."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from firmware_bridge.errors import NotForGradingError

Eye = Literal["R", "L"]

_EYES: dict[str, Eye] = {"R": "R", "OD": "R", "RIGHT": "R", "L": "L", "OS": "L", "LEFT": "L"}
_ELSEWHERE = re.compile(r"\b(dis[ck]|onh|optic nerve|papilla|rnfl|circle|circular|peripapillary|cornea|anterior)\b")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # Scan names run words together: "OpticDisc200x200", "3DDisc".


def eye(statements: Iterable[object]) -> Eye | None:
    """The eye, if every field that is filled in names the same one."""
    eyes = {_EYES.get(text) for statement in statements if (text := str(statement or "").strip().upper())}
    return eyes.pop() if len(eyes) == 1 else None


def patient_id(text: object) -> str | None:
    cleaned = str(text or "").strip(" \0\t\r\n")
    return cleaned if cleaned.lower() not in ("", "unknown") else None


def spacing(between_rows: object, between_columns: object) -> tuple[float, float] | None:
    """In millimetres. Headers that do not know hold 0, 1 or nothing."""
    try:
        pair = float(str(between_rows)), float(str(between_columns))
    except ValueError:
        return None
    return pair if all(math.isfinite(step) and 1e-4 < step < 0.2 for step in pair) else None


def names_another_place(description: str) -> bool:
    """Whether a scan's description puts it at the disc or the front of the eye. Wide scans name the macula too."""
    words = " ".join(_WORD.findall(description)).lower()
    return bool(_ELSEWHERE.search(words)) and not re.search("macul|fovea|wide", words)


def not_the_macula() -> NotForGradingError:
    return NotForGradingError("This is a disc, circle or anterior scan, which is never graded. Scan the macula.")
