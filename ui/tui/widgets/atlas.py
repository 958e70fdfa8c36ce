"""The lesion atlas as a heat table: lesions by type and region."""

from collections.abc import Iterator

from textual.content import Content

from models.codes import LESION_NAMES
from models.reading import Reading
from ui.tui.widgets.text import Text

_HEAT = ((10, "bold white on #b91c1c"), (3, "bold black on #f97316"), (1, "black on #fde047"))


class Atlas(Text):
    def show_reading(self, reading: Reading) -> None:
        self.show_lines(_lines(reading) if reading.atlas else ["Only a graded photo has a lesion atlas."])


def _lines(reading: Reading) -> Iterator[str | Content]:
    from models.iedss.lesion_atlas import DISC_SIGNS  # loads OpenCV

    regions = {name: counts for name, counts in reading.atlas.items() if name != "disc"}
    kinds = [kind for kind in LESION_NAMES if any(counts and counts.get(kind) for counts in regions.values())]
    yield Content.styled(f"{'Region':<7}" + "".join(f"{name:>3}" for name in regions), "bold")
    for kind in [*kinds, None]:
        cells = (
            _cell(None if counts is None else counts.get(kind, 0) if kind else sum(counts.values()))
            for counts in regions.values()
        )
        yield Content.assemble(f"{kind or 'All':<7}", *cells)
    if signs := [DISC_SIGNS.get(sign, sign) for sign in reading.atlas.get("disc") or ()]:
        yield f"At the disc: {', '.join(signs)}"
    legend = [*(f"{kind} {LESION_NAMES[kind]}" for kind in kinds), "· none found", "? not in the photo"]
    yield Content.styled(",  ".join(legend), "$foreground-muted")


def _cell(count: int | None) -> Content:
    if not count:
        return Content.styled("  ?" if count is None else "  ·", "$foreground-muted")
    return Content.styled(
        f"{count:>3}" if count < 100 else "99+", next(look for least, look in _HEAT if count >= least)
    )
