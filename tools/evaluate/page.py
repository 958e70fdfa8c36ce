"""One HTML file that needs no network and runs no script."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from device.urgency import DISCLAIMER
from tools.evaluate import plots, tables
from tools.evaluate.calibration import Method
from tools.evaluate.cases import Progress
from tools.evaluate.cohort import KINDS, Cohort
from tools.evaluate.gallery import gallery


def page(
    report: Mapping[str, Any],
    cohorts: Mapping[tuple[str, str], Cohort],
    methods: Mapping[str, Mapping[str, Method]],
    progress: Progress,
) -> str:
    modalities = dict.fromkeys(modality for _, modality in cohorts)
    sections: list[dict[str, Any]] = []
    maps = {}
    steps = len(cohorts) + len(modalities)
    for figures, cohort in zip(report["cohorts"], cohorts.values(), strict=True):
        progress(len(sections), steps)
        curves = plots.curves(cohort, figures, methods.get(cohort.modality, {}))
        sections.append({"figures": figures, "curves": curves, "gallery": gallery(cohort)})
    for modality in modalities:
        maps[KINDS[modality]] = plots.feature_map({key[0]: one for key, one in cohorts.items() if key[1] == modality})
        progress(len(sections) + len(maps), steps)

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(report=report, sections=sections, maps=maps, tables=tables, disclaimer=DISCLAIMER)
