"""A visit's pictures at full size."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content

from device import wording
from device.visit import Stored, Visit
from models.codes import LESION_NAMES
from models.reading import Reading
from ui.tui.desk import FAILURES, Desk
from ui.tui.screens.dialog import Dialog
from ui.tui.widgets.atlas import Atlas
from ui.tui.widgets.key_bar import KeyBar
from ui.tui.widgets.picture import Picture
from ui.tui.widgets.text import Text

_BARS = "▁▂▃▄▅▆▇█"


class Pictures(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("down,tab", "capture(1)", "Next capture"),
        ("up,shift+tab", "capture(-1)", "Previous capture"),
        ("right", "slice(1)", "Next slice"),
        ("left", "slice(-1)", "Previous slice"),
        ("home", "slice(None)", "Worst slice"),
        ("space", "overlay", "Overlay"),
        ("a,A", "atlas", "Atlas"),
        ("l,L", "last_visit", "Last visit"),
        ("f3", "cancel", "Close"),
    ]

    def __init__(self, desk: Desk, visit: Visit) -> None:
        super().__init__("")
        self._desk, self._visit = desk, visit
        self._captures = [*visit.offered, *wording.by_importance(visit.captures)]
        self._index = 0
        self._slice = self._captures[0].result.reading.frame
        self._overlaid, self._atlas, self._comparing = True, False, False
        self._earlier: Visit | None = None

    def compose(self) -> ComposeResult:
        yield self.heading
        with Horizontal(id="panes"):
            for name in ("then", "now"):
                with Vertical(id=name):
                    yield Text(classes="caption")
                    yield Picture(self._desk.clinic.store.images)
        yield Atlas()
        yield Text(id="slices")
        yield self.message
        yield KeyBar()

    def on_mount(self) -> None:
        self._show()

    def on_resize(self) -> None:
        self._show()

    def action_capture(self, by: int) -> None:
        self._index = (self._index + by) % len(self._captures)
        self.action_slice(None)

    def action_slice(self, by: int | None) -> None:
        result = self._captures[self._index].result
        self._slice = result.reading.frame if by is None else max(0, min(self._slice + by, result.frames - 1))
        self._show()

    def action_overlay(self) -> None:
        self._overlaid = not self._overlaid
        self._show()

    def action_atlas(self) -> None:
        self._atlas = not self._atlas
        self._show()

    @work(exclusive=True)
    async def action_last_visit(self) -> None:
        with suppress(*FAILURES):  # the main screen reports a store that cannot be read
            self._earlier = await asyncio.to_thread(self._desk.clinic.worklist.previous, self._visit)
            self._comparing = not self._comparing
            self._show()

    def _show(self) -> None:
        capture = self._captures[self._index]
        result, reading = capture.result, capture.result.reading
        unsure = ", NOT YET CONFIRMED" if capture in self._visit.offered else ""
        whose = wording.who(self._visit.intake) if self._visit.intake else "No patient yet"
        self.heading.show(f"{whose}{unsure}: capture {self._index + 1} of {len(self._captures)}")
        self._show_pane("now", capture, self._slice)
        self.query_one("#then").display = self._comparing
        if self._comparing:
            self._show_pane("then", _counterpart(capture, self._earlier), None)
        atlas = self.query_one(Atlas)
        atlas.show_reading(reading) if self._atlas else atlas.show_lines(())
        volume = result.frames > 1
        self.query_one("#slices", Text).show_lines(self._slices(reading.frame_scores, result.frames) if volume else ())
        self.message.show(self._legend(capture))
        keys = {
            ("↑↓", "Capture"): len(self._captures) > 1,
            ("←→", "Slice"): volume,
            ("Space", f"Overlay {'off' if self._overlaid else 'on'}"): True,
            ("A", "Atlas"): bool(reading.atlas),
            ("L", "Last visit"): bool(self._visit.intake),
            ("Esc", "Close"): True,
        }
        self.query_one(KeyBar).show_keys(key for key, works in keys.items() if works)

    def _show_pane(self, name: str, capture: Stored | None, frame: int | None) -> None:
        caption = "No earlier picture of this kind and eye."
        if capture:
            what = f"{wording.day(capture.received_at)}, {wording.eye_of(capture)}, {wording.kind_of(capture.result)}"
            caption = f"{what}\n{wording.sentence_case(wording.gist(capture.result))}"
        self.query_one(f"#{name} .caption", Text).show(caption)
        self.query_one(f"#{name} Picture", Picture).show(capture, frame, self._overlaid)

    def _slices(self, scores: Sequence[float | None], frames: int) -> list[str | Content]:
        """Each slice's chance of disease, as a bar."""
        room = self.app.size.width - 20
        first = max(0, min(self._slice - room // 2, frames - room))
        bars = Content(
            "".join("?" if score is None else _BARS[round(7 * score)] for score in scores[first : first + room])
        )
        here = self._slice - first
        label = f"Slice {self._slice + 1:>{len(str(frames))}} of {frames}  "
        return [Content.assemble(label, bars.stylize("$text-accent", here, here + 1)), " " * (len(label) + here) + "^"]

    def _legend(self, capture: Stored) -> str | Content:
        reading = capture.result.reading
        if capture.result.status != "graded":
            return capture.result.message
        if not self._overlaid:
            return "As the camera took it."
        if reading.modality != "oct":
            if reading.anatomy is None:
                return "The disc cannot be seen, so no lesions were looked for."
            return Content.assemble("Lines divide the regions. Boxes mark lesions:", *_lesion_key(reading))
        if not (reading.findings or reading.candidates):
            return "Nothing was found, so there is no overlay."
        if self._slice != reading.frame:
            return f"Slice {reading.frame + 1} decided the result, and has the overlay: press Home."
        return "Colour is where the model looked (LayerCAM), not an outline of disease."


def _lesion_key(reading: Reading) -> list[tuple[str, str]]:
    """The key on the photo itself is too small to read in half blocks."""
    from device.pictures import LESION_COLOURS, WHITE

    kinds = sorted({lesion.type for lesion in reading.lesions})
    key = [
        (f" ■ {LESION_NAMES.get(kind, kind)}", f"rgb{LESION_COLOURS.get(kind, WHITE)}".replace(" ", ""))
        for kind in kinds
    ]
    return key or [(" none", "")]


def _counterpart(capture: Stored, earlier: Visit | None) -> Stored | None:
    kind = capture.eye, capture.result.reading.modality
    before = wording.by_importance(earlier.captures) if earlier else []
    return next((one for one in before if (one.eye, one.result.reading.modality) == kind), None)
