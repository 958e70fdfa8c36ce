"""What devices call. A token gives access to its own site and to nothing else."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Depends, Path, Query, Request, Response

from sync.envelopes import MAX_CHUNK, MAX_PACKED, Application, Batch, Progress, Reply, Welcome, pack, unpack
from sync.errors import SyncError
from sync.server import access, images, releases
from sync.server.access import Device
from sync.server.centre import Centre, now
from sync.server.exchange import exchange
from sync.server.web import TheCentre, body

router = APIRouter(prefix="/v1")
_T = TypeVar("_T")
AT_ONCE = 2
"""Devices' requests in work in one worker. The rest wait, which leaves threads and connections for the pages."""


async def _in_turn(request: Request, work: Callable[[], _T]) -> _T:
    return await to_thread.run_sync(work, limiter=request.app.state.device_turns)


async def _device(centre: TheCentre, request: Request) -> Device:
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    return await _in_turn(request, lambda: access.by_token(centre, token))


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
async def sync(
    centre: TheCentre, device: TheDevice, request: Request, packed: Annotated[bytes, Depends(body(MAX_PACKED))]
) -> Response:
    return Response(await _in_turn(request, lambda: _answer(centre, device, packed)))


def _answer(centre: Centre, device: Device, packed: bytes) -> bytes:
    try:
        batch = Batch.model_validate_json(unpack(packed))
    except ValueError as error:
        raise SyncError("The centre could not read that batch.") from error
    return pack(exchange(centre, device, batch))


@router.get("/ping")
def ping(device: TheDevice, nonce: Annotated[str, Query(pattern="^[0-9a-f]{16}$")]) -> Response:
    return Response(pack(Reply(nonce=nonce, site=device.site_name, time=now())))


@router.put("/images/{capture}/{digest}")
async def upload(
    request: Request,
    centre: TheCentre,
    device: TheDevice,
    capture: Annotated[str, Path(pattern="^[0-9a-f]{32}$")],
    digest: Digest,
    start: Offset,
    data: Annotated[bytes, Depends(body(MAX_CHUNK))],
) -> Progress:
    return Progress(
        held=await _in_turn(request, lambda: images.append(centre, device.site, capture, digest, start, data))
    )


@router.get("/bundles/{digest}")
def download(centre: TheCentre, device: TheDevice, digest: Digest, start: Offset) -> Response:
    return Response(releases.chunk(centre, digest, start), media_type="application/vnd.retriage.bundle")
