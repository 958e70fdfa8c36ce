"""Templates, and the session and form checks that every page goes through."""

import hmac
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import Annotated, Any

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from starlette.datastructures import FormData

from device import urgency, wording
from device.assessment import LIMITS
from device.intake import EYES, SYMPTOMS
from device.outbound.records import ACTIONS
from models.codes import LESION_NAMES, full_name
from models.reading import ADVICE
from sync.bookkeeping import in_words
from sync.errors import AccessError
from sync.server import reviewers, vocabulary
from sync.server.centre import now
from sync.server.ledger import URGENCIES
from sync.server.reviewers import Session
from sync.server.web import TheCentre, limited

COOKIE = "retriage_session"
FORM_BYTES = 2**14


class NotLoggedInError(Exception):
    pass


def _ago(moment: datetime) -> str:
    minutes = max(int((now() - moment).total_seconds() // 60), 0)
    span = (
        (minutes // 1440, "day")
        if minutes >= 1440
        else (minutes // 60, "hour")
        if minutes >= 60
        else (minutes, "minute")
    )
    return f"{wording.count(*span)} ago" if minutes else "just now"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("sync.server"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "day": wording.day,
    "ago": _ago,
    "count": wording.count,
    "in_words": in_words,
    "full_name": full_name,
    "named": vocabulary.name,
    "short": vocabulary.short,
    "snellen": vocabulary.snellen,
    "sentence": wording.sentence_case,
}
_templates.globals |= {
    "now": now,
    "vocabulary": vocabulary,
    "ACTIONS": ACTIONS,
    "ADVICE": ADVICE,
    "DISCLAIMER": urgency.DISCLAIMER,
    "EYES": EYES,
    "LESIONS": LESION_NAMES,
    "LIMITS": LIMITS,
    "MODALITIES": wording.MODALITIES,
    "REFERRALS": urgency.ACTIONS,
    "SYMPTOMS": SYMPTOMS,
    "URGENCIES": URGENCIES,
    "WHEN": wording.WHEN,
}


def page(name: str, session: Session | None, status: int = 200, /, **values: Any) -> HTMLResponse:
    text = _templates.get_template(f"{name}.html").render({"error": None, **values}, session=session, page_name=name)
    return HTMLResponse(text, status)


def _session(centre: TheCentre, request: Request) -> Session:
    if session := reviewers.session(centre, request.cookies.get(COOKIE, "")):
        request.state.session = session
        return session
    raise NotLoggedInError


TheSession = Annotated[Session, Depends(_session)]


def check_token(form: FormData, expected: str) -> None:
    if not (expected and hmac.compare_digest(str(form.get("csrf")).encode(), expected.encode())):
        raise AccessError("That form has expired, or came from another site. Load the page again.")


def guarded_form(limit: int = FORM_BYTES, files: int = 0) -> Callable[..., AsyncIterator[FormData]]:
    """A form from a logged-in reviewer, with that session's token in it."""

    async def read(session: TheSession, request: Request) -> AsyncIterator[FormData]:
        async with limited(request, limit).form(max_files=files, max_fields=100) as form:
            check_token(form, session.csrf)
            yield form

    return read


TheForm = Annotated[FormData, Depends(guarded_form())]
