"""The one way from frames to a `Reading`: the gate, then the model for that kind of picture."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from models import gate
from models.arrays import Pixels
from models.bundle import Bundle
from models.oct.reader import Reader
from models.reading import Modality, Reading
from models.runtimes.runtime import Runtime

if TYPE_CHECKING:
    from models.iedss.cascade import Cascade

MIN_SIDE = 32


class Engine:
    """Safe to call from several threads."""

    def __init__(
        self, bundle: Bundle, backend: str | None = None, cache: Path | None = None, parallel: bool = False
    ) -> None:
        """`cache` keeps compiled graphs and the choice of backend. Set `parallel` when one thread a core will call."""
        self.bundle = bundle
        self._runtime = Runtime(bundle, backend, cache, parallel)
        self._oct = Reader(bundle, self._runtime) if "oct" in bundle.parts else None

    @property
    def backend(self) -> str:
        """The backend really in use, such as `openvino:CPU`."""
        return self._runtime.backend

    @property
    def notices(self) -> list[str]:
        """One line for each backend that was tried and given up."""
        return list(self._runtime.notices)

    def warm_up(self) -> None:
        """Compile and check the graphs now, so that no patient waits for it."""
        for model in (self._oct, self._cascade):
            if model:
                model.warm_up()

    def read(
        self,
        frames: Sequence[Pixels],
        spacing: tuple[float, float] | None = None,
        modality: Modality | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Reading:
        """Read one capture. `modality` is what its file claims, and `progress` hears of each slice of a volume."""
        if min(frames[0].shape[:2]) < MIN_SIDE:
            return Reading(None, "too_small")
        field = gate.photo_field(frames[0]) if len(frames) == 1 and modality != "oct" else None
        if field:
            field = "uwf" if modality == "uwf" else field
            return self._cascade.read(frames[0], field) if self._cascade else Reading(field, "no_model")
        if self._oct is None:
            return Reading(None, "no_model")
        return self._oct.read(frames, spacing, progress or (lambda done, total: None))

    @cached_property
    def _cascade(self) -> "Cascade | None":
        if "iedss" not in self.bundle.parts:
            return None
        from models.iedss.cascade import Cascade

        return Cascade(self.bundle, self._runtime)
