"""Pixels in, a `Reading` out. Knows nothing of patients, urgency or storage."""

import os
import sys

# Both runtimes report home unless this is done before they are first imported. OpenVINO and NNCF fall back to
# a stub when their telemetry package cannot be imported; onnxruntime's own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
