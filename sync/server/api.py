"""What devices call. A token gives access to its own site and to nothing else."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from sync.envelopes import MAX_CHUNK, MAX_PACKED, Application, Batch, Progress, Reply, Welcome, pack, unpack
from sync.errors import SyncError
from sync.server import access, images, releases
from sync.server.access import Device
from sync.server.centre import now
from sync.server.exchange import exchange
from sync.server.web import TheCentre, body

router = APIRouter(prefix="/v1")


def _device(centre: TheCentre, request: Request) -> Device:
    return access.by_token(centre, request.headers.get("authorization", "").removeprefix("Bearer "))


# Dependencies run in order, so a stranger is refused before any body is read.
TheDevice = Annotated[Device, Depends(_device)]
Digest = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
Offset = Annotated[int, Query(ge=0, lt=2**40)]


@router.post("/enrol")
def enrol(centre: TheCentre, text: Annotated[bytes, Depends(body(1024))]) -> Welcome:
    try:
        application = Application.model_validate_json(text)
    except ValueError as error:
        raise SyncError("That is not an enrolment code.") from error
    return access.enrol(centre, application)


@router.post("/sync")
def sync(centre: TheCentre, device: TheDevice, packed: Annotated[bytes, Depends(body(MAX_PACKED))]) -> Response:
    try:
        batch = Batch.model_validate_json(unpack(packed))
    except ValueError as error:
        raise SyncError("The centre could not read that batch.") from error
    return Response(pack(exchange(centre, device, batch)))


@router.get("/ping")
def ping(device: TheDevice, nonce: Annotated[str, Query(pattern="^[0-9a-f]{16}$")]) -> Response:
    return Response(pack(Reply(nonce=nonce, site=device.site_name, time=now())))


@router.put("/images/{capture}/{digest}")
def upload(
    centre: TheCentre,
    device: TheDevice,
    capture: Annotated[str, Path(pattern="^[0-9a-f]{32}$")],
    digest: Digest,
    start: Offset,
    data: Annotated[bytes, Depends(body(MAX_CHUNK))],
) -> Progress:
    return Progress(held=images.append(centre, device.site, capture, digest, start, data))


@router.get("/bundles/{digest}")
def download(centre: TheCentre, device: TheDevice, digest: Digest, start: Offset) -> Response:
    return Response(releases.chunk(centre, digest, start), media_type="application/vnd.retriage.bundle")
