"""A Heidelberg XML export is one XML file and a picture for each B-scan. This keeps them together."""

import re
import shutil
import zipfile
from pathlib import Path, PureWindowsPath
from typing import IO
from urllib.parse import unquote
from xml.etree import ElementTree

from firmware_bridge.formats.signatures import HEYEX_PACK_INDEX, HEYEX_XML, identify
from firmware_bridge.limits import check_bytes

LARGEST_INDEX = 64 * 1024**2


def picture_name(url: str) -> str:
    """ExamURL gives the place on the camera's own disk. Only a file beside the XML is ever opened."""
    return PureWindowsPath(unquote(url.strip())).name


def looks_like_part(name: str) -> bool:
    """HEYEX names an export's pictures with up to eight hexadecimal digits."""
    return re.fullmatch(r"(?=\d*[A-F])[0-9A-F]{7,8}\.(tif|bmp|png|jpg)", name) is not None


def companions(path: Path) -> list[Path]:
    """The pictures that a Heidelberg XML file lists, present or not. Nothing for any other file."""
    try:
        if path.suffix.lower() != ".xml" or not path.is_file() or path.stat().st_size > LARGEST_INDEX:
            return []
        if identify(path) is not HEYEX_XML:
            return []
        names = (picture_name(url.text or "") for url in ElementTree.parse(path).iter("ExamURL"))
        return [path.parent / name for name in dict.fromkeys(names) if name.strip(".")]
    except (OSError, ElementTree.ParseError, LookupError, ValueError):
        return []  # Reading the file gives the reason.


def pack(path: Path, pictures: list[Path], out: IO[bytes]) -> None:
    """The export as one ZIP file, whose bytes depend only on its content."""
    members = {HEYEX_PACK_INDEX: path} | {picture.name: picture for picture in pictures if picture.is_file()}
    check_bytes(sum(member.stat().st_size for member in members.values()))
    with zipfile.ZipFile(out, "w") as archive:
        for name, member in members.items():
            with member.open("rb") as source, archive.open(zipfile.ZipInfo(name), "w") as target:
                shutil.copyfileobj(source, target)
