"""The referral table: editable, cited and signed off (clinical rule 5)."""

import hashlib
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import Field, ValidationError, model_validator

from device import files
from device.errors import DeviceError
from device.home import Home
from device.intake import EYES, SYMPTOMS, Acuity, Intake, Symptom, decimal_acuity
from device.urgency import Urgency, rank
from models.codes import NAMES, NORMAL, QUALIFIERS
from models.manifest import Part
from models.reading import Finding, Modality
from models.reliability import Frozen

DEFAULT = Path(__file__).with_name("triage.toml")
_MODALITIES: dict[str, tuple[Modality, ...]] = {"oct": ("oct",), "iedss": ("fundus", "uwf")}
_SIGNATURE = "\n[signed]\n"


class Rule(Frozen):
    urgency: Literal["routine", "soon", "urgent", "emergency"]
    """Never `observation`: no edit can make a disease look like health."""
    basis: Annotated[str, Field(min_length=1)]


class AcuityRule(Rule):
    worse_than: Acuity


class PressureRule(Rule):
    at_least: Annotated[float, Field(gt=0)]


class ReviewDays(Frozen):
    emergency: Literal[0]
    urgent: Annotated[int, Field(ge=0, le=7)]
    soon: Annotated[int, Field(ge=0, le=28)]


class Signature(Frozen):
    by: str
    on: date
    hash: str


class Table(Frozen):
    findings: dict[str, Rule]
    symptoms: dict[Symptom, Rule]
    acuity: tuple[AcuityRule, ...]
    pressure: tuple[PressureRule, ...]
    review_days: ReviewDays
    signed: Signature | None = None

    @classmethod
    def default(cls) -> "Table":
        return _read(DEFAULT)

    @classmethod
    def load(cls, home: Home) -> "Table":
        """The clinic's table, or the shipped one until it has its own. Edits that nobody signed are refused."""
        if not home.table.exists():
            return cls.default()
        table = _read(home.table)
        if table.hash != (table.signed.hash if table.signed else cls.default().hash):
            raise DeviceError(
                f"{home.table} has edits that are not signed off. "
                "The clinician signs them with `retriage table sign NAME`; `retriage table reset` discards them."
            )
        return table

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude={"signed"}).encode()).hexdigest()

    def urgency(self, modality: Modality | None, finding: Finding) -> Urgency:
        code, qualified = finding.code, f"{finding.code}.{finding.qualifier}"
        for row in (f"{modality}.{qualified}", qualified, f"{modality}.{code}", code):
            if row in self.findings:
                return self.findings[row].urgency
        raise DeviceError(f"The referral table has no row for {code} on {modality}. Add one, and have it signed off.")

    def check(self, parts: Mapping[str, Part]) -> None:
        """Refuse a bundle that can report something for which there is no row."""
        for name, part in parts.items():
            for modality in _MODALITIES.get(name, ()):
                for code in part.classes:
                    if code != NORMAL:
                        self.urgency(modality, Finding(code, 1))

    def signs(self, intake: Intake) -> Iterator[tuple[Urgency, str]]:
        """What the symptoms, acuity and pressure call for, whatever the images show."""
        for symptom in intake.symptoms:
            yield self.symptoms[symptom].urgency, SYMPTOMS[symptom]
        for eye, acuity in intake.acuity.items():
            if levels := self._acuity_levels(acuity):
                yield max(levels, key=rank), f"Acuity of {acuity} in the {EYES[eye]} eye"
        for eye, pressure in intake.pressure.items():
            if levels := [rule.urgency for rule in self.pressure if pressure >= rule.at_least]:
                yield max(levels, key=rank), f"Pressure of {pressure:g} mmHg in the {EYES[eye]} eye"

    def reduced_vision(self, intake: Intake) -> bool:
        return any(self._acuity_levels(acuity) for acuity in intake.acuity.values())

    def rows(self) -> list[tuple[str, Urgency, str]]:
        """What, its urgency and its basis, most urgent first."""
        named: list[tuple[str, Rule]] = [
            *((_describe(row), rule) for row, rule in self.findings.items()),
            *((SYMPTOMS[symptom], rule) for symptom, rule in self.symptoms.items()),
            *((f"Acuity worse than {rule.worse_than}", rule) for rule in self.acuity),
            *((f"Pressure of {rule.at_least:g} mmHg or more", rule) for rule in self.pressure),
        ]
        named.sort(key=lambda row: -rank(row[1].urgency))
        return [(what, rule.urgency, rule.basis) for what, rule in named]

    def _acuity_levels(self, acuity: str) -> list[Urgency]:
        return [rule.urgency for rule in self.acuity if decimal_acuity(acuity) < decimal_acuity(rule.worse_than)]

    @model_validator(mode="after")
    def _complete(self) -> "Table":
        if missing := [symptom for symptom in SYMPTOMS if symptom not in self.symptoms]:
            raise ValueError(f"symptoms: there is no row for {', '.join(missing)}")
        for row in self.findings:
            _, code, qualifier = _split(row)
            if not code.isupper() or (qualifier and qualifier not in QUALIFIERS.get(code, ())):
                raise ValueError(f"findings.{row}: name a row like AMD, AMD.wet or oct.AMD.wet")
            # A mistyped code would otherwise leave the row that was meant at its old level.
            if code not in NAMES and row != code:
                raise ValueError(f"findings.{row}: {code} is not a known disease code")
        return self


class Current:
    """The table in force for a long-running process. It outlasts an edit in progress, and follows a sign-off."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stamp = files.stamp(home.table)
        self._table = Table.load(home)
        self.problem: str | None = None

    def __call__(self) -> Table:
        if (stamp := files.stamp(self._home.table)) != self._stamp:
            try:
                self._table, self.problem = Table.load(self._home), None
            except DeviceError as error:
                self.problem = f"{error} The previous table is still in use."
            self._stamp = stamp
        return self._table


def editable(home: Home) -> Path:
    """The clinic's own copy of the table."""
    if not home.create().table.exists():
        files.write(home.table, DEFAULT.read_bytes())
    return home.table


def sign(home: Home, clinician: str, day: date | None = None, covering: Mapping[str, Part] | None = None) -> Table:
    """Sign off the table as it now stands, keeping its comments."""
    if not clinician.strip():
        raise DeviceError("Name the clinician who signs off the referral table.")
    table = _read(editable(home))
    table.check(covering or {})
    signature = Signature(by=clinician.strip(), on=day or date.today(), hash=table.hash)
    rules, _, rest = home.table.read_text(encoding="utf-8-sig").partition(_SIGNATURE)
    _, bracket, below = rest.partition("\n[")
    text = f"{rules.rstrip()}\n{bracket}{below}{_SIGNATURE}{tomli_w.dumps(signature.model_dump())}"
    files.write(home.table, text.encode())
    return Table.load(home)


def _read(path: Path) -> Table:
    try:
        return Table.model_validate(files.read_toml(path))
    except ValidationError as error:
        raise DeviceError(f"In {path}, {files.explain(error)}") from error


def _split(row: str) -> tuple[str, str, str]:
    modality, _, rest = row.partition(".")
    if modality not in ("oct", "fundus", "uwf"):
        modality, rest = "", row
    code, _, qualifier = rest.partition(".")
    return modality, code, qualifier


def _describe(row: str) -> str:
    modality, code, qualifier = _split(row)
    notes = ", ".join(filter(None, (code, qualifier, modality)))
    return f"{NAMES.get(code, code).capitalize()} ({notes})"
