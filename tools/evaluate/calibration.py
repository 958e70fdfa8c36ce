"""Whether probabilities can be believed, and whether the OCT paper's three remedies would help.

OCT has one softmax, so its ECE is that of the top class. Photos have a sigmoid for each disease, and their ECE
pools every disease for which a photo was assessed. An ungradable capture has no probability to judge.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from models.arrays import Floats
from tools.evaluate.cohort import Cohort
from tools.statistics.calibration import fit_histogram, fit_isotonic, fit_temperature
from tools.statistics.intervals import Estimate
from tools.statistics.metrics import Mask, calibration_error

Method = Callable[[Floats], Floats]
"""From logits to probabilities."""

_NEVER = -1e4  # the logit of a class that the model lacks


def events(cohort: Cohort, probabilities: Floats, among: Mask) -> tuple[Floats, Mask, NDArray[np.intp]]:
    """Each stated probability, whether it came true, and its case."""
    if cohort.modality == "oct":
        rows = np.flatnonzero(among & cohort.graded & cohort.has.any(axis=1))
        columns = probabilities[rows].argmax(axis=1)
    else:
        rows, columns = np.nonzero(cohort.assessed & cohort.modelled & (among & cohort.graded)[:, None])
    return probabilities[rows, columns], cohort.has[rows, columns], rows


def ece(cohort: Cohort) -> Estimate | None:
    return calibration_error(cohort.bootstrap, *events(cohort, cohort.scores, cohort.everyone))


def fit_methods(val: Cohort) -> dict[str, Method]:
    logits = _logits(val)
    known = val.assessed & (logits > _NEVER)
    exclusive = val.modality == "oct"
    if exclusive:
        rows = (val.has & known).any(axis=1)
        scores, truth = logits[rows], (val.has & known)[rows].argmax(axis=1)
    else:
        scores, truth = np.stack([np.zeros(known.sum()), logits[known]], axis=1), val.has[known]
    if len(np.unique(truth)) < 2:
        return {}
    temperature = fit_temperature(scores, truth)

    def raw(logits: Floats) -> Floats:
        return np.asarray(softmax(logits, axis=1) if exclusive else expit(logits))

    def by_class(fit: Callable[[Floats, Mask], Method]) -> Method:
        fitted = raw(logits)
        maps = {k: fit(fitted[rows, k], val.has[rows, k]) for k, rows in enumerate(known.T) if rows.any()}

        def apply(logits: Floats) -> Floats:
            mapped = raw(logits)
            for k, calibrate in maps.items():
                mapped[:, k] = calibrate(mapped[:, k])
            return mapped / np.maximum(mapped.sum(axis=1, keepdims=True), 1e-12) if exclusive else mapped

        return apply

    return {
        "uncalibrated": raw,
        "temperature": lambda logits: raw(logits / temperature),
        "histogram": by_class(fit_histogram),
        "isotonic": by_class(fit_isotonic),
    }


def compare(cohort: Cohort, methods: Mapping[str, Method]) -> dict[str, tuple[Floats, Mask, NDArray[np.intp]]]:
    """Each method's `events` on the cases that it was not fitted on."""
    held_out = cohort.where(lambda case: case.example.split != "val")
    if not (methods and held_out.any()):
        return {"shipped": events(cohort, cohort.scores, cohort.everyone)}
    logits = _logits(cohort)
    probabilities = {"shipped": cohort.scores, **{name: method(logits) for name, method in methods.items()}}
    return {name: events(cohort, values, held_out) for name, values in probabilities.items()}


def _logits(cohort: Cohort) -> Floats:
    return np.array(
        [[case.result.reading.logits.get(code, _NEVER) for code in cohort.classes] for case in cohort.cases]
    )
