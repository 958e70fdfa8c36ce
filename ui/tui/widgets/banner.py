"""The answer: the patient's urgency and what to do, in words that need no colour."""

from textual.content import Content

from device.settings import Site
from device.visit import Assessment, Visit
from ui.tui.widgets.text import Text

REASONS = 2
"""The most urgent ones. More would crowd the eyes off a small screen."""
_MARKS = {"emergency": "!!!", "urgent": "!!", "soon": "!", "routine": "!", "observation": "OK", None: "?"}


def mark(assessment: Assessment) -> str:
    return _MARKS[assessment.urgency]


def where_to(assessment: Assessment, site: Site) -> str:
    if assessment.emergencies:
        return f"Phone {site.hospital or 'the hospital'}: {site.emergency_phone or 'no number is set up'}"
    return ""


class Banner(Text):
    def show_visit(self, visit: Visit, site: Site) -> None:
        assessment = visit.assessment
        if not self.has_class(look := assessment.urgency or "open"):
            self.set_classes(look)
        self.show_lines(
            [
                Content.styled(f"{mark(assessment)} {assessment.headline}", "bold"),
                Content.styled(assessment.action, "bold"),
                Content.styled(where_to(assessment, site), "bold"),
                "; ".join(assessment.reasons[:REASONS]),
            ]
        )
