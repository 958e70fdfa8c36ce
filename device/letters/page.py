"""One sheet of paper on which typed text, in any script, comes out as it was typed."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pymupdf_fonts
from fpdf import FPDF, Align, XPos, YPos
from PIL.Image import Image

from device.errors import DeviceError
from device.letters.fonts import Font, covering, visible

Paper = tuple[float, float]
A4, A5 = (210, 297), (148, 210)  # mm
MARGIN = 14  # mm
_BODY = "body"
_LINE = 0.47  # mm of line for each point of type
_SCALES = (1.0, 0.88, 0.76, 0.64)


@dataclass(frozen=True)
class Document:
    pdf: bytes
    unprintable: str
    """Characters that no installed font has. Each is printed as its code point, such as <U+4E2D>."""


class Page(FPDF):
    def __init__(self, paper: Paper, faces: dict[str, Font], scale: float) -> None:
        super().__init__(format=paper)
        self.scale = scale
        self.unprintable: set[str] = set()
        self._body = faces[""]
        for style, face in faces.items():
            self.add_font(_BODY, style, face.path)
        self.alias_nb_pages("")  # or a typed "{nb}" becomes the page count
        self.set_margin(MARGIN)
        self.set_image_filter("DCTDecode")
        self.set_auto_page_break(False)
        self.add_page()
        self.set_font(_BODY)
        self.set_text_shaping(True)

    def say(self, text: str, size: float = 9.5, *, bold: bool = False, width: float = 0) -> None:
        """A paragraph from the current position, leaving the position under its left edge."""
        text = self._choose_fonts(unicodedata.normalize("NFC", text), size * self.scale, bold)
        self.multi_cell(width, size * self.scale * _LINE, text, align=Align.L, new_x=XPos.LEFT, new_y=YPos.NEXT)

    def fields(self, rows: Iterable[tuple[str, str]], width: float, size: float = 9.5) -> None:
        """Each value is a paragraph of its own, so a right-to-left name cannot reorder the words beside it."""
        left, indent = self.x, 2.2 * size
        for label, value in rows:
            if value:
                top = self.y
                self.say(label, size, bold=True, width=indent)
                self.set_xy(left + indent, top)
                self.say(value, size, width=width - indent)
                self.x = left

    def columns(self, gutter: float, *writers: Callable[[float], None]) -> None:
        """Each writer is given the width of its column."""
        width = (self.epw + gutter) / len(writers) - gutter
        top = bottom = self.y
        for column, write in enumerate(writers):
            self.set_xy(self.l_margin + column * (width + gutter), top)
            write(width)
            bottom = max(bottom, self.y)
        self.set_xy(self.l_margin, bottom)

    @contextmanager
    def box(self) -> Iterator[None]:
        top = self.y
        self.gap(2)
        yield
        self.gap(2)
        self.set_line_width(0.6)
        self.rect(self.l_margin - 1, top, self.epw + 2, self.y - top)

    def picture(self, image: Image, width: float, height: float) -> None:
        # Pictures give way faster than type when the page is full.
        millimetres = min((width - 2 * self.c_margin) / image.width, height * self.scale**2 / image.height)
        self.image(image, self.x + self.c_margin, self.y, image.width * millimetres, image.height * millimetres)
        self.y += image.height * millimetres + 1

    def gap(self, millimetres: float = 2.5) -> None:
        self.y += millimetres * self.scale

    def rule(self) -> None:
        self.gap(1.5)
        self.set_line_width(0.15)
        self.line(self.l_margin, self.y, self.w - self.r_margin, self.y)
        self.gap(1.5)

    def _choose_fonts(self, text: str, size: float, bold: bool) -> str:
        needed = visible(text)
        foreign = self._body.lacks(needed)
        # A word changes font only if it must: letters join and reorder within one font, never across two.
        scripts = {_script(character) for character in foreign}
        fonts = covering({character for character in needed if _script(character) in scripts})
        families = [self._family(font) for font in fonts]
        self.set_font(families[0] if fonts else _BODY, "B" if bold and not fonts else "", size)
        self.set_fallback_fonts([*families[1:], _BODY], exact_match=False)
        missing = foreign.intersection(*(font.lacks(foreign) for font in fonts))
        self.unprintable |= missing
        return text.translate({ord(character): f"<U+{ord(character):04X}>" for character in missing})

    def _family(self, font: Font) -> str:
        family = font.path.stem.lower()
        if family not in self.fonts:
            self.add_font(family, fname=font.path)
        return family


def one_page(paper: Paper, title: str, write: Callable[[Page], None]) -> Document:
    """Set in smaller type until it fits: nothing is cut off, and there is no second sheet to lose."""
    with TemporaryDirectory() as folder:
        faces = {style: _unpack(name, Path(folder)) for style, name in (("", "figo"), ("B", "figbo"))}
        for scale in _SCALES:
            page = Page(paper, faces, scale)
            page.set_title(title)
            write(page)
            if page.y <= page.h - MARGIN / 2:
                return Document(bytes(page.output()), "".join(sorted(page.unprintable)))
    raise DeviceError(f"The {title.lower()} does not fit on one page. Shorten the patient's details and print again.")


def _unpack(name: str, folder: Path) -> Font:
    path = folder / f"{name}.ttf"
    path.write_bytes(pymupdf_fonts.myfont(name))
    return Font.open(path)


def _script(character: str) -> str:
    return unicodedata.name(character, "UNNAMED").split()[0]
