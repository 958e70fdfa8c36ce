"""One frame of a capture, as sharp as this terminal can draw it."""

import asyncio

from PIL import Image
from textual import work
from textual.app import ComposeResult
from textual.containers import Container
from textual_image import widget as drawn  # asks the terminal what it can do, which must happen before Textual starts
from textual_image.renderable import Image as BestRenderable
from textual_image.renderable import SixelImage, TGPImage

from device.errors import DeviceError
from device.store.images import Images
from device.visit import Stored
from ui.tui.widgets.text import Text

_GRAPHICS = BestRenderable in (SixelImage, TGPImage)
_LONG_SIDE = 1400 if _GRAPHICS else 400


class Picture(Container):
    def __init__(self, images: Images, cropped: bool = False) -> None:
        """`cropped` leaves out the dark above and below a scan's retina, where there are few rows to spare."""
        super().__init__()
        self._images, self._cropped = images, cropped
        self._wanted: tuple[str, int | None, bool] | None = None
        self.loading_frame = False

    def compose(self) -> ComposeResult:
        colourful = self.app.console.color_system in ("256", "truecolor") and not self.app.no_color
        kind = drawn.Image if _GRAPHICS else drawn.HalfcellImage if colourful else drawn.UnicodeImage
        self._image = kind(classes="pixels")
        yield self._image
        yield Text()

    def show(self, capture: Stored | None, frame: int | None = None, overlaid: bool = True) -> None:
        wanted = (capture.id, frame, overlaid) if capture else None
        if wanted == self._wanted:
            return
        if not (wanted and self._wanted and wanted[0] == self._wanted[0]):
            self._draw(None)  # never one patient's eye under another's name, even for a moment
        self._wanted, self.loading_frame = wanted, True
        self._load(capture, frame, overlaid)

    @work(exclusive=True)
    async def _load(self, capture: Stored | None, frame: int | None, overlaid: bool) -> None:
        try:
            self._draw(await asyncio.to_thread(self._read, capture, frame, overlaid) if capture else None)
        except DeviceError as error:
            self._draw(None, str(error))
        self.loading_frame = False

    def _read(self, capture: Stored, frame: int | None, overlaid: bool) -> Image.Image:
        from device.pictures import picture  # OpenCV is too slow to load before the first frame

        image = Image.fromarray(picture(self._images, capture, frame, overlaid))
        reading = capture.result.reading
        if self._cropped and reading.modality == "oct" and reading.retina:
            _, top, _, bottom = reading.retina
            margin = (bottom - top) // 8
            image = image.crop((0, max(0, top - margin), image.width, min(image.height, bottom + margin)))
        image.thumbnail((_LONG_SIDE, _LONG_SIDE))
        return image

    def _draw(self, image: Image.Image | None, instead: str = "") -> None:
        self._image.image = image
        self._image.display = image is not None
        self.query_one(Text).show_lines([instead])
