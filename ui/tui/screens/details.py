"""What the technician asks the patient."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from device.intake import EYES, SYMPTOMS, Intake
from device.letters import wording
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.pick import Pick
from ui.tui.widgets.text import Text
from ui.tui.widgets.tick import Tick

_DIABETES = {None: "not known", True: "yes", False: "no"}


class Details(Form):
    KEYS = (
        ("Enter", "Save"),
        ("↑↓", "Move"),
        ("Space", "Tick"),
        ("F2", "Consent"),
        ("F3", "Diabetes"),
        ("Esc", "Cancel"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [("f2", "consent", "Consent"), ("f3", "diabetes", "Diabetes")]

    def __init__(self, desk: Desk, case: str, intake: Intake) -> None:
        super().__init__(desk, wording.who(intake))
        self._case, self._intake = case, intake
        self._diabetes = Pick(_DIABETES, intake.diabetes)
        self._consent = Tick("Agrees to share the pictures with the eye centre", intake.consent, id="consent")
        self._symptoms = {key: Tick(label, key in intake.symptoms, id=key) for key, label in SYMPTOMS.items()}

    def body(self) -> ComposeResult:
        intake = self._intake
        yield Text("Ask whether the patient has:", classes="section")
        yield from self._symptoms.values()
        yield self._consent
        yield Field("Diabetes", self._diabetes)
        yield Field("Name", Box(intake.name, id="name"))
        yield Field("Contact", Box(intake.contact, "phone or address", id="contact"))
        yield Field("Birth year", Box(intake.birth_year, id="birth_year"))
        pressures = {eye: f"{mmhg:g}" for eye, mmhg in intake.pressure.items()}
        for name, values, hint in (("acuity", intake.acuity, "such as 6/12"), ("pressure", pressures, "mmHg")):
            pairs = [
                (Text(side, classes="side"), Box(values.get(eye), hint, id=f"{name}_{eye}"))
                for eye, side in EYES.items()
            ]
            yield Field(name.capitalize(), *pairs[0], *pairs[1])
        yield Field("Patient id", Box(intake.patient_id, id="patient_id", required=True))

    def save(self) -> None:
        self.desk.clinic.visits.update(
            self._case,
            self.desk.signature,
            **{name: self.typed(name) for name in ("patient_id", "name", "contact", "birth_year")},
            **{name: {eye: self.typed(f"{name}_{eye}") for eye in EYES} for name in ("acuity", "pressure")},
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
