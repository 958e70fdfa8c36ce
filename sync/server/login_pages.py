"""Logging in and out."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from sync.errors import AccessError, ThrottledError
from sync.server import reviewers
from sync.server.centre import Centre
from sync.server.rendering import COOKIE, FORM_BYTES, TheForm, check_token, page
from sync.server.web import TheCentre, limited

router = APIRouter()
FORM_COOKIE = "retriage_login"


async def _form(request: Request) -> FormData:
    return await limited(request, FORM_BYTES).form(max_files=0)


@router.get("/login")
def show(centre: TheCentre, request: Request, next: str = "/") -> Response:
    return _page(centre, request, next)


@router.post("/login")
def log_in(centre: TheCentre, request: Request, form: Annotated[FormData, Depends(_form)]) -> Response:
    name, target = str(form.get("name", "")), str(form.get("next", ""))
    try:
        check_token(form, request.cookies.get(FORM_COOKIE, ""))
        token = reviewers.log_in(
            centre, name, str(form.get("password", "")), request.client.host if request.client else ""
        )
    except (AccessError, ThrottledError) as error:
        return _page(centre, request, target, name, str(error), 429 if isinstance(error, ThrottledError) else 403)
    response = RedirectResponse(target if re.fullmatch(r"(/[a-z0-9]+)+", target) else "/", 303)
    response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    return response


@router.post("/logout")
def log_out(centre: TheCentre, request: Request, form: TheForm) -> Response:
    reviewers.log_out(centre, request.cookies[COOKIE])
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _page(
    centre: Centre, request: Request, target: str, name: str = "", error: str = "", status: int = 200
) -> Response:
    token = request.cookies.get(FORM_COOKIE, "")
    token = token if re.fullmatch("[0-9a-f]{32}", token) else secrets.token_hex(16)
    values = {"csrf": token, "next": target, "name": name, "error": error, "anyone": reviewers.exist(centre)}
    response = page("login", None, status, **values)
    response.set_cookie(FORM_COOKIE, token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    return response
