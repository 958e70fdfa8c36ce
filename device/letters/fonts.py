"""Finds a font for each script that a name is written in."""

import unicodedata
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import uharfbuzz

FOLDERS = (
    Path("/usr/share/fonts"),
    Path("/usr/local/share/fonts"),
    Path.home() / ".local/share/fonts",
    Path("/System/Library/Fonts"),
    Path(matplotlib.get_data_path()) / "fonts",
)
_SUFFIXES = {".ttf", ".otf", ".ttc"}
_STYLES = ("Bold", "Italic", "Oblique", "Light", "Condensed", "Mono", "Serif", "Nastaliq")


@dataclass(frozen=True)
class Font:
    path: Path
    code_points: Container[int]

    @classmethod
    def open(cls, path: Path) -> "Font":
        return cls(path, uharfbuzz.Face(uharfbuzz.Blob.from_file_path(path)).unicodes)

    def lacks(self, characters: set[str]) -> set[str]:
        return {character for character in characters if ord(character) not in self.code_points}


def visible(text: str) -> set[str]:
    """The characters that need a glyph. Joiners and direction marks only steer the shaper."""
    return {character for character in text if not character.isspace() and unicodedata.category(character) != "Cf"}


def covering(characters: set[str]) -> list[Font]:
    """Few installed fonts that between them draw what can be drawn of `characters`, the most useful first."""
    fonts, left = [], set(characters)
    installed = _installed() if left else []
    while left:
        best = min(installed, key=lambda font: len(font.lacks(left)), default=None)
        if best is None or best.lacks(left) == left:
            break
        fonts.append(best)
        left = best.lacks(left)
    return fonts


def _installed() -> list[Font]:
    """Plain sans-serif faces first, since `min` keeps the first of equals."""
    paths = [path for folder in FOLDERS for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES]
    # Last Resort claims every character and draws a box for each.
    paths = [path for path in paths if path.is_file() and "LastResort" not in path.name]
    paths.sort(key=lambda path: (any(style in path.name for style in _STYLES), "NotoSans" not in path.name, path.name))
    return list(map(Font.open, paths))
