"""A centre on a thread of this process, for the demo and for tests."""

import threading
from pathlib import Path
from typing import Any

import uvicorn

from device.intake import EYES
from device.outbound.records import EyeVerdict
from device.urgency import Urgency, highest
from sync.server import access, review, reviewers
from sync.server.app import create_app
from sync.server.centre import Centre, sqlite_url
from sync.server.serve import OPTIONS, listen


class LocalCentre:
    def __init__(self, folder: Path, database: str | None = None, port: int = 0, **options: Any) -> None:
        """`options` are uvicorn's."""
        self.centre = Centre(database or sqlite_url(folder), folder)
        listener = listen("127.0.0.1", port)
        self.port: int = listener.getsockname()[1]
        self.url = f"http{'s' * ('ssl_certfile' in options)}://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(uvicorn.Config(create_app(self.centre), log_config=None, **OPTIONS, **options))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)

    def __enter__(self) -> "LocalCentre":
        self._thread.start()  # connections wait in the socket's backlog until it is ready
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()
        self.centre.close()

    def invite(self, site: str) -> str:
        return access.invite(self.centre, site)

    def add_reviewer(self, name: str) -> str:
        return reviewers.add(self.centre, name)

    def answer_flagged(self) -> int:
        return answer_flagged(self.centre)


def answer_flagged(centre: Centre, reviewer: str = "Demo reviewer") -> int:
    """Confirm the models' findings in each waiting visit whose images have all arrived. Nobody looks at them."""
    with centre.read() as db:
        waiting = [(case, review.pictures(db, case)) for case in review.queue(db)[0] if case.row.wanted == "flagged"]
    answered = 0
    for case, held in waiting:
        if any(result.status == "graded" and result.capture not in held for result in case.head.captures):
            continue
        shown = review.seen(case, held)
        eyes = {
            eye: EyeVerdict(
                gradable=any(result.eye == eye for result in shown),
                diagnoses=tuple(dict.fromkeys(one for result in shown if result.eye == eye for one in result.findings)),
            )
            for eye in EYES
        }
        urgency: Urgency | None = highest(result.urgency for result in shown if result.urgency)
        if len(shown) < len(case.head.captures) or any(result.eye is None for result in shown):
            urgency = case.head.worst
        action: Any = "screen_again" if urgency == "observation" else "refer"
        review.give_verdict(centre, case.row.site, case.row.uid, case.head.basis, reviewer, eyes, urgency, action)
        answered += 1
    return answered
