"""Field QA and model building."""

import models  # noqa: F401  (turns telemetry off before any tool imports a runtime)
