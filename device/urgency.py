"""The five levels of referral."""

from collections.abc import Iterable
from typing import Literal, get_args

Urgency = Literal["observation", "routine", "soon", "urgent", "emergency"]
LEVELS: tuple[Urgency, ...] = get_args(Urgency)
"""Least urgent first."""

ACTIONS: dict[Urgency, str] = {
    "emergency": "Phone the hospital now; the patient must be seen today",
    "urgent": "Refer today, to be seen within a week",
    "soon": "Refer, to be seen within 4 weeks",
    "routine": "Refer, to be seen within 3 months",
    "observation": "Screen again in a year",
}

DISCLAIMER = "Retriage is decision support that no regulator has cleared."


def rank(urgency: Urgency | None) -> int:
    return -1 if urgency is None else LEVELS.index(urgency)


def highest(levels: Iterable[Urgency], at_least: Urgency = "observation") -> Urgency:
    return max((at_least, *levels), key=rank)
