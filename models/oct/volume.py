"""One reading for a volume, from the readings of its slices.

Neither the mean nor the maximum will do: one loses a lesion three slices wide, and the other turns a hundred
small doubts into a referral. A slice counts when its neighbour agrees, or when it is beyond doubt by itself.
In a scan of a few lines the neighbours lie too far apart to agree, so there each slice counts by itself.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from models.codes import NORMAL, full_name
from models.oct.decision import UNFAMILIAR
from models.reading import Finding, Flag, FlagName, Reading

BEYOND_DOUBT = 0.9
DISEASED = 0.5
SUSPECT = 0.25
FEW_LINES = 12
MOST_UNGRADABLE = 0.25
WETNESS = ("dry", None, "wet")  # an eye is as wet as its wettest slice


def combine(slices: Sequence[Reading]) -> Reading:
    if len(slices) == 1:
        return slices[0]
    failures = [reading for reading in slices if reading.retake]
    if len(failures) == len(slices):
        return _commonest(failures)
    scores = [None if reading.retake else 1 - reading.probabilities[NORMAL] for reading in slices]
    disease = [score or 0.0 for score in scores]
    sparse = len(slices) <= FEW_LINES
    support = disease if sparse else [_support(disease, index) for index in range(len(slices))]
    ranked = sorted(
        (i for i, score in enumerate(scores) if score is not None), key=lambda i: (-support[i], -disease[i])
    )

    showing = [index for index in ranked if (sparse or support[index] >= DISEASED) and slices[index].findings]
    if showing:
        worst, reading = showing[0], _diseased([slices[index] for index in showing])
    elif len(failures) > MOST_UNGRADABLE * len(slices):
        return _commonest(failures)
    else:
        uncertain = _uncertain(slices)
        doubtful = [i for i in ranked if support[i] >= SUSPECT or disease[i] >= DISEASED or i in uncertain]
        worst = doubtful[0] if doubtful else max(ranked, key=disease.__getitem__)
        reading = _without_findings(slices[worst], bool(doubtful))
    flags = {  # one flag of each kind, but each rare class keeps its own reason
        flag if flag.name == "under_represented" else flag.name: flag
        for flag in (*reading.flags, *_whole_volume_flags(slices))
    }
    summary = f"Worst of {len(slices)} slices: slice {worst + 1}."
    return replace(reading, flags=tuple(flags.values()), frame=worst, frame_scores=tuple(scores), summary=summary)


def _commonest(failures: Sequence[Reading]) -> Reading:
    reasons = Counter(failure.retake for failure in failures)
    return max(failures, key=lambda failure: reasons[failure.retake])


def _support(disease: Sequence[float], index: int) -> float:
    if disease[index] >= BEYOND_DOUBT:
        return disease[index]
    neighbours = [*disease[max(index - 1, 0) : index], *disease[index + 1 : index + 2]]
    return min(disease[index], max(neighbours))


def _flagged(reading: Reading, name: FlagName) -> bool:
    return any(flag.name == name for flag in reading.flags)


def _middle(count: int, share: float) -> range:
    margin = int(count * (1 - share) / 2)
    return range(margin, count - margin)


def _uncertain(slices: Sequence[Reading]) -> set[int]:
    """Slices whose flag holds for the volume. Thresholds were set on scans through the fovea, and apply there."""
    flagged = {index for index, reading in enumerate(slices) if _flagged(reading, "uncertain")}
    if len(slices) <= FEW_LINES:
        return flagged
    return {index for index in _middle(len(slices), 0.1) if {index - 1, index, index + 1} <= flagged}


def _diseased(showing: Sequence[Reading]) -> Reading:
    """The worst slice's reading, with whatever else other slices are sure of."""
    findings: dict[str, Finding] = {}
    candidates = {candidate.code: candidate for candidate in showing[0].candidates}
    flags = list(showing[0].flags)
    for reading in showing:
        (finding,) = reading.findings
        known = findings.get(finding.code)
        if known is None and (not findings or finding.probability >= BEYOND_DOUBT):
            findings[finding.code] = finding
            flags += [flag for flag in reading.flags if flag.name == "under_represented"]
        elif known is None:
            candidates.setdefault(finding.code, finding)
        else:
            findings[finding.code] = replace(
                known, qualifier=max(known.qualifier, finding.qualifier, key=WETNESS.index)
            )
    others = tuple(candidate for code, candidate in candidates.items() if code not in findings)
    if others:
        flags.append(Flag("uncertain", f"It could also be {' or '.join(full_name(c.code) for c in others)}."))
    return replace(showing[0], findings=tuple(findings.values()), candidates=others, flags=tuple(flags))


def _without_findings(worst: Reading, doubtful: bool) -> Reading:
    if not doubtful:
        return replace(worst, findings=(), candidates=(), flags=())
    code = max((code for code in worst.probabilities if code != NORMAL), key=worst.probabilities.__getitem__)
    candidates = (*worst.findings, *worst.candidates) or (Finding(code, worst.probabilities[code]),)
    flag = Flag("uncertain", f"Part of the volume could be {full_name(code)}.")
    return replace(worst, findings=(), candidates=candidates, flags=(flag,))


def _whole_volume_flags(slices: Sequence[Reading]) -> list[Flag]:
    """Two adjacent slices could hide a lesion between them. One could not, unless it is missing from the macula."""

    def widespread(affected: list[bool]) -> bool:
        return sum(affected) > 0.1 * len(affected) or any(map(all, pairwise(affected)))

    flags = []
    poor = [bool(s.retake) or _flagged(s, "low_quality") for s in slices]
    if widespread(poor) or any(slices[index].retake for index in _middle(len(slices), 1 / 3)):
        flags.append(Flag("low_quality", f"{sum(poor)} of {len(slices)} slices are poor or could not be graded."))
    if widespread([UNFAMILIAR in reading.flags for reading in slices]):
        flags.append(UNFAMILIAR)
    return flags
