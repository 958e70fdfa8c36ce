"""The figures as tables, which the Markdown and the HTML report both print."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tools.evaluate.clinic import OUTCOMES
from tools.evaluate.cohort import KINDS
from tools.statistics.intervals import Estimate

Figures = Mapping[str, Any]

KEY = (
    "Brackets hold 95% intervals from 2,000 bootstrap samples of patients. † marks an exact interval, used where "
    "there are under 10 patients or no resample differs. Captures that could not be graded stay in every count "
    "but the ECE: they are never cleared, and have probability 0 for every class."
)
CAUTIONS = {
    "train": "A bundle that learned from this split looks better here than it will on new patients.",
    "val": "A bundle that was calibrated on this split looks better here than it will on new patients.",
    "all": "These images have no split. If the bundle was trained or adapted on them, the figures are too good.",
}
NAMES = {
    "diseased_cleared": "Diseased cleared (silent misses)",
    "listed_cleared": "Listed disease cleared, mild DR aside",
    "unlisted_cleared": "Disease outside the classes cleared",
    "diseased_noticed": "Diseased with a finding or a flag besides unvalidated",
    "normal_cleared": "Normal cleared",
    "negative_cleared": "Negative for the one disease assessed, cleared",
    "normal_referred": "Normal referred",
    "normal_emergency": "Normal graded emergency",
    "wet_urgent": "Wet AMD (CNV) graded urgent or higher",
    "dry_lower": "Dry AMD (drusen) graded lower than urgent",
    "under_referred": "Diseased graded lower than due and not flagged",
    "emergency_missed": "Emergencies graded lower and not flagged",
    "urgent": "Graded urgent or higher",
    "flagged": "Flagged for review",
    "ungradable": "Ungradable or unreadable",
    "workload": "Workload (not cleared)",
    "accuracy": "Accuracy",
    "exact_match_several": "Exact match, eyes with several diseases",
    "macro_f1_common": "Macro-F1, classes with 10 or more images",
    "macro_f1": "Macro-F1",
    "macro_precision": "Macro-precision",
    "macro_recall": "Macro-recall",
    "macro_specificity": "Macro-specificity",
    "macro_auc": "Macro-AUC",
    "weighted_f1": "Frequency-weighted F1",
    **{f"top_{k}_recall": f"Top-{k} recall" for k in (1, 2, 3)},
    "ece": "ECE",
    "disc_dice": "Dice of the reported disc circle",
    "disc_found": "Disc within half a disc diameter",
    "fovea_found": "Fovea within half a disc diameter",
    "f1": "F1",
    "auc": "AUC",
    "auc_gradable": "AUC, gradable only",
    "shipped": "The bundle's own",
    "temperature": "Temperature scaling",
    "histogram": "Histogram binning",
    "isotonic": "Isotonic regression",
}
_CLASS_COLUMNS = ("recall", "specificity", "precision", "f1", "auc", "auc_gradable", "ece", "cleared")


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def name(key: str) -> str:
    return NAMES.get(key, key.capitalize())


def heading(cohort: Figures) -> str:
    return f"{cohort['split']}, {KINDS[cohort['modality']]}: {size(cohort)}"


def size(figures: Figures) -> str:
    return f"{figures['images']:,} captures of {figures['patients']:,} patients"


def interval(estimate: Estimate | None, sized: bool = True) -> str:
    if estimate is None:
        return "-"
    mark = "†" if estimate.method == "exact" else ""
    if estimate.count is None:
        text = f"{estimate.value:.3f} [{estimate.low:.3f}, {estimate.high:.3f}]{mark}"
        return f"{text} n={estimate.n}" if sized else text
    text = f"{estimate.value:.1%} [{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]{mark}"
    return f"{text} {estimate.count}/{estimate.n}"


def headline(figures: Figures) -> list[Grid]:
    measures = {**figures["clinic"], **figures["overall"], **figures["anatomy"]}
    rows = [[name(key), interval(value), str(value.patients)] for key, value in measures.items() if value]
    classes = [
        [code, str(row["recall"].n if row["recall"] else 0), *(interval(row[key], False) for key in _CLASS_COLUMNS)]
        for code, row in figures["classes"].items()
    ]
    lesions = [[lesion, interval(value), str(value.patients)] for lesion, value in figures["lesions"].items()]
    return _filled(
        Grid("Measures", ("Measure", "Result", "Patients"), rows),
        Grid("Classes", ("Class", "Images", *map(name, _CLASS_COLUMNS)), classes),
        Grid("Lesion boxes", ("Type", "Average precision", "Patients"), lesions),
    )


def details(figures: Figures) -> list[Grid]:
    swept = ("diseased_cleared", "normal_cleared", "workload")
    compared = figures.get("calibration", {})
    return _filled(
        _counts("Confusion matrix", "Label / call", figures["confusion"], calls(figures["confusion"])),
        _counts("Urgency", "Due / given", figures["urgency"], OUTCOMES),
        Grid(
            "Moving the flag threshold",
            ("Flag from this probability of disease", *map(name, swept)),
            [[f"{point['threshold']:g}", *(interval(point[key]) for key in swept)] for point in figures["sweep"]],
        ),
        Grid(
            "Calibration methods, fitted on val",
            ("Method", "ECE"),
            [[name(key), interval(value)] for key, value in compared.items() if value and len(compared) > 1],
        ),
    )


def side_by_side(modality: str, before: Figures, after: Figures) -> Grid:
    now, adapted = ({**figures["clinic"], **figures["overall"]} for figures in (before, after))
    rows = [[name(key), interval(now[key]), interval(adapted[key])] for key in now if now[key]]
    for code, row in before["classes"].items():
        if row["recall"]:
            rows.append([f"Recall of {code}", interval(row["recall"]), interval(after["classes"][code]["recall"])])
    return Grid(f"Held out, {KINDS[modality]}: {size(before)}", ("Measure", "Now", "Adapted"), rows)


def calls(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    """The labels first, so that right calls lie on the diagonal."""
    return list(dict.fromkeys([*confusion, *(call for row in confusion.values() for call in row)]))


def subgroups(cohort: Figures) -> Iterator[tuple[str, Figures]]:
    for kind in ("source", "camera"):
        for member, figures in cohort[f"by_{kind}"].items():
            yield f"{kind.capitalize()} {member}: {size(figures)}", figures


def markdown(report: Figures, whole: bool = True) -> str:
    lines = [
        f"# Bundle {_text(report['bundle']['version'])} ({report['bundle']['hash'][:12]}) on {report['backend']}",
        KEY,
    ]
    for cohort in report["cohorts"]:
        lines += [f"## {heading(cohort)}", CAUTIONS.get(cohort["split"], ""), *map(markdown_table, headline(cohort))]
        if whole:
            lines += map(markdown_table, details(cohort))
            for title, figures in subgroups(cohort):
                lines += [f"### {_text(title)}", *map(markdown_table, headline(figures))]
    return "\n\n".join(filter(None, lines)) + "\n"


def markdown_table(grid: Grid) -> str:
    rows = [grid.header, ["---"] * len(grid.header), *grid.rows]
    return "\n".join([f"**{grid.title}**\n", *(f"| {' | '.join(row)} |" for row in rows)])


def _counts(title: str, corner: str, table: Mapping[str, Mapping[str, int]], columns: Iterable[str]) -> Grid:
    rows = [[label, *(str(row.get(column, 0)) for column in columns)] for label, row in table.items()]
    return Grid(title, (corner, *columns), rows)


def _filled(*grids: Grid) -> list[Grid]:
    return [grid for grid in grids if grid.rows]


def _text(typed: str) -> str:
    return re.sub(r"([\\`*<>\[\]|&~#!]|\b_|_\b)", r"\\\1", " ".join(typed.split()))
