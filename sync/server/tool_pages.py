"""The fleet, uploads and exports."""

import tempfile
import threading
import zipfile
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import FormData, UploadFile

from device.bundles import RELEASED
from device.errors import DeviceError
from firmware_bridge.errors import BridgeError
from models.bundle import Bundle
from models.errors import ModelError
from sync.errors import NotFoundError
from sync.server import exports, fleet
from sync.server.centre import Centre, record
from sync.server.rendering import TheForm, TheSession, guarded_form, page
from sync.server.web import TheCentre

router = APIRouter()
UPLOAD_MB = 256
_starting = threading.Lock()


@router.get("/fleet")
def show_fleet(centre: TheCentre, session: TheSession, site: int | None = None) -> Response:
    with centre.read() as db:
        stations = [station for station in fleet.stations(db) if not station.revoked]
        values = {"stations": stations, "recent": fleet.recent(db), "agreement": fleet.agreement(db)}
    shipped = Bundle.open()
    names = {digest[:16]: f"From Retriage {release}" for digest, release in RELEASED.items()}
    names[shipped.hash[:16]] = shipped.manifest.version
    return page("fleet", session, site=site, silent=fleet.SILENT, shipped=names, **values)


@router.get("/upload")
def show_upload(session: TheSession) -> Response:
    return page("upload", session, analyses=[], limit=UPLOAD_MB)


@router.post("/upload")
def upload(
    centre: TheCentre,
    session: TheSession,
    request: Request,
    form: Annotated[FormData, Depends(guarded_form(UPLOAD_MB * 2**20, files=1))],
) -> Response:
    from sync.server.analyst import Analyst  # a worker that only syncs never loads the models

    image, state = form.get("image"), request.app.state
    if not (isinstance(image, UploadFile) and image.filename):
        return page("upload", session, 422, analyses=[], limit=UPLOAD_MB, error="Choose a file first.")
    with _starting:
        state.analyst = state.analyst or Analyst(centre)
    with centre.write() as db:
        record(db, session.reviewer, "analysed an upload")
    try:
        return page("upload", session, analyses=state.analyst.analyse(image.file), limit=UPLOAD_MB)
    except (BridgeError, DeviceError, ModelError) as error:
        return page("upload", session, 422, analyses=[], limit=UPLOAD_MB, error=str(error))


@router.get("/export")
def show_export(session: TheSession) -> Response:
    return page("export", session)


@router.post("/export")
def export(centre: TheCentre, session: TheSession, form: TheForm) -> Response:
    choices = {
        "csv": ("results.csv", "text/csv", exports.spreadsheet),
        "fhir": ("DiagnosticReport.ndjson", "application/fhir+ndjson", exports.diagnostic_reports),
        "manifest": ("reviewed-images.zip", "application/zip", _zipped),
    }
    if (kind := str(form.get("format"))) not in choices:
        raise NotFoundError("There is no such export.")
    name, media_type, content = choices[kind]
    with centre.write() as db:
        record(db, session.reviewer, "exported", kind)
    return StreamingResponse(
        content(centre), 200, {"content-disposition": f'attachment; filename="{name}"'}, media_type
    )


def _zipped(centre: Centre) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in exports.training_files(centre):
                archive.writestr(name, data)
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
