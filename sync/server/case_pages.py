"""The queue, a case with its pictures, and the verdict form."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select
from starlette.datastructures import FormData

from device.intake import EYES, Eye
from device.outbound.records import ACTIONS, CaptureResult, EyeVerdict, ImageRecord
from device.urgency import LEVELS
from sync.errors import NotFoundError, SyncError
from sync.server import images, review
from sync.server.centre import Centre, record
from sync.server.rendering import TheForm, TheSession, page
from sync.server.review import Case
from sync.server.reviewers import Session
from sync.server.tables import sites
from sync.server.vocabulary import DIAGNOSES
from sync.server.web import TheCentre

router = APIRouter()
Site = Annotated[int, Path(ge=0, lt=2**31)]
Uid = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]


@router.get("/")
def queue(
    centre: TheCentre,
    session: TheSession,
    number: Annotated[int, Query(alias="page", ge=1, lt=2**20)] = 1,
    site: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    sent: bool = False,
) -> Response:
    with centre.read() as db:
        found, counts = review.queue(db, number, site)
        names = db.execute(select(sites.c.id, sites.c.name).order_by(sites.c.folded)).all()
    more = len(found) == review.PAGE and (
        review.COUNT_TO in counts.values() or sum(counts.values()) > number * review.PAGE
    )
    values = {"cases": found, "counts": counts, "cap": review.COUNT_TO, "sites": names, "more": more}
    return page("queue", session, site=site, number=number, sent=sent, **values)


@router.get("/cases/{site}/{uid}")
def show(centre: TheCentre, session: TheSession, site: Site, uid: Uid) -> Response:
    return _case_page(centre, session, site, uid, FormData())


@router.get("/cases/{site}/{uid}/{capture}/{frame}")
def picture(
    centre: TheCentre, session: TheSession, site: Site, uid: Uid, capture: Uid, frame: int, overlay: bool = False
) -> Response:
    with centre.read() as db:
        webp = images.load(db, site, uid, capture, frame, overlay)
    if webp is None:
        raise NotFoundError("There is no such picture.")
    with centre.write() as db:
        record(db, session.reviewer, "viewed a picture", f"/cases/{site}/{uid}/{capture}/{frame}")
    return Response(webp, media_type="image/webp")


@router.post("/cases/{site}/{uid}")
def answer(centre: TheCentre, session: TheSession, form: TheForm, site: Site, uid: Uid) -> Response:
    try:
        eyes = {eye: _eye(form, eye) for eye in EYES}
        urgency = next((level for level in LEVELS if level == form.get("urgency")), None)
        action = next((name for name in ACTIONS if name == form.get("action")), None)
        if action is None or (urgency is None and form.get("urgency") != "none"):
            raise SyncError("Choose an urgency and an action.")
        review.give_verdict(centre, site, uid, str(form.get("basis")), session.reviewer, eyes, urgency, action)
    except SyncError as error:
        return _case_page(centre, session, site, uid, form, str(error))
    return RedirectResponse("/?sent=1", 303)


def _eye(form: FormData, eye: Eye) -> EyeVerdict:
    ticked = form.getlist(f"diagnosis-{eye}")
    diagnoses = tuple(diagnosis for key, diagnosis in DIAGNOSES.items() if key in ticked)
    finding = form.get(f"eye-{eye}")
    if finding not in ("normal", "disease", "ungradable"):
        raise SyncError(f"Say what you found in the {EYES[eye]} eye.")
    if bool(diagnoses) != (finding == "disease"):
        raise SyncError(f'In the {EYES[eye]} eye, tick diagnoses with "Disease", and none otherwise.')
    return EyeVerdict(gradable=finding != "ungradable", diagnoses=diagnoses)


def _case_page(centre: Centre, session: Session, site: int, uid: str, form: FormData, error: str = "") -> Response:
    with centre.read() as db:
        case = review.find(db, site, uid)
        held, others = review.pictures(db, case), review.other_visits(db, case)
    with centre.write() as db:
        record(db, session.reviewer, "viewed", case.path)
    views = {
        result.capture: _views(case, result, held[result.capture])
        for result in case.head.captures
        if result.capture in held
    }
    visible = {result.eye for result in review.seen(case, held)}
    form = form if form.get("basis") == case.head.basis else FormData()
    values = {"case": case, "views": views, "visible": visible, "others": others, "form": form, "error": error}
    return page("case", session, 422 if error else 200, **values)


def _views(case: Case, result: CaptureResult, held: ImageRecord) -> list[tuple[str, str, bool]]:
    """Each picture's label and address, and whether it is the one to show first."""
    return [
        (
            "Overlay" if one.overlay else f"Slice {one.frame + 1}" if result.frames > 1 else "Image",
            f"{case.path}/{result.capture}/{one.frame}{'?overlay=1' * one.overlay}",
            one.frame == result.frame and not one.overlay,
        )
        for one in sorted(held.pictures, key=lambda one: (one.overlay, one.frame))
    ]
