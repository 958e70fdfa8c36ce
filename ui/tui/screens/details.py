"""What the technician asks the patient."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from device import wording
from device.intake import EYES, SYMPTOMS, Intake
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.pick import Pick
from ui.tui.widgets.text import Text
from ui.tui.widgets.tick import Tick

_DIABETES = {None: "not known", True: "yes", False: "no"}
_PLAIN = {"patient_id": "", "name": "", "contact": "phone or address", "birth_year": ""}
_PER_EYE = {"acuity": "such as 6/12", "pressure": "mmHg"}
_HINTS = _PLAIN | {f"{name}_{eye}": hint for name, hint in _PER_EYE.items() for eye in EYES}


class Details(Form):
    KEYS = (
        ("Enter", "Save"),
        ("↑↓", "Move"),
        ("Space", "Tick"),
        ("F7", "Diabetes"),
        ("F8", "Consent"),
        ("Esc", "Cancel"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [("f8", "consent", "Consent"), ("f7", "diabetes", "Diabetes")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "")
        self._diabetes: Pick[bool | None] = Pick(_DIABETES, None)
        self._consent = Tick("Agrees to share the pictures with the eye centre", id="consent")
        self._symptoms = {key: Tick(label, id=key) for key, label in SYMPTOMS.items()}
        self.boxes = {name: Box(hint=hint, id=name, required=name == "patient_id") for name, hint in _HINTS.items()}

    def fill(self, case: str, intake: Intake) -> "Details":
        """One form serves every patient, since building it takes longer than a key may. So this sets all of it."""
        self._case, self._intake = case, intake
        values = {name: str(getattr(intake, name) or "") for name in _PLAIN}
        values |= {f"acuity_{eye}": acuity for eye, acuity in intake.acuity.items()}
        values |= {f"pressure_{eye}": f"{mmhg:g}" for eye, mmhg in intake.pressure.items()}
        for name, box in self.boxes.items():
            box.value = values.get(name, "")
        for symptom, tick in self._symptoms.items():
            tick.value = symptom in intake.symptoms
        self._consent.value = intake.consent
        self._diabetes.action_choose(list(_DIABETES).index(intake.diabetes))
        self.set_focus(None)  # so that it starts at the first symptom
        self.reopen(wording.who(intake))
        return self

    def body(self) -> ComposeResult:
        yield Text("Ask whether the patient has:", classes="section")
        yield from self._symptoms.values()
        yield self._consent
        yield Field("Diabetes", self._diabetes)
        for name in ("name", "contact", "birth_year"):
            yield Field(name.replace("_", " ").capitalize(), self.boxes[name])
        for name in _PER_EYE:
            right, left = ((Text(side, classes="side"), self.boxes[f"{name}_{eye}"]) for eye, side in EYES.items())
            yield Field(name.capitalize(), *right, *left)
        yield Field("Patient id", self.boxes["patient_id"])

    def save(self) -> None:
        self.desk.clinic.visits.update(
            self._case,
            self.desk.signature,
            **{name: self.typed(name) for name in _PLAIN},
            **{name: {eye: self.typed(f"{name}_{eye}") for eye in EYES} for name in _PER_EYE},
            diabetes=self._diabetes.value,
            symptoms=[symptom for symptom, tick in self._symptoms.items() if tick.value],
            consent=self._consent.value,
        )

    def action_consent(self) -> None:
        self._consent.action_tick()

    def action_diabetes(self) -> None:
        self._diabetes.action_step(1)

    def action_cancel(self) -> None:
        unsaved = {symptom for symptom, tick in self._symptoms.items() if tick.value} - set(self._intake.symptoms)
        if unsaved:
            self.say("A symptom is ticked. Press Enter to save it, or untick it.", fault=True)
        else:
            self.leave()
