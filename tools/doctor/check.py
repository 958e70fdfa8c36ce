"""The outcome of one check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    message: str
    """What was found and, unless all is well, how to fix it. It never holds anything about a patient."""
    figures: Mapping[str, float] = field(default_factory=dict)
