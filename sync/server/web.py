"""What the API and the pages share: the centre, and a limit on every request's size."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Message

from sync.errors import TooLargeError
from sync.server.centre import Centre


async def _centre(request: Request) -> Centre:
    centre: Centre = request.app.state.centre
    return centre


TheCentre = Annotated[Centre, Depends(_centre)]


def limited(request: Request, limit: int) -> Request:
    """The same request, refused as soon as it declares or sends more than `limit` bytes."""
    size = f"{limit // 2**20} MB" if limit >= 2**20 else f"{limit // 2**10} KB"
    refusal = TooLargeError(f"That is more than the {size} that the centre accepts here.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    left = limit

    async def receive() -> Message:
        nonlocal left
        message = await request.receive()
        left -= len(message.get("body", b""))
        if left < 0:
            raise refusal
        return message

    return Request(request.scope, receive)


def body(limit: int) -> Callable[[Request], Awaitable[bytes]]:
    async def read(request: Request) -> bytes:
        return await limited(request, limit).body()

    return read
