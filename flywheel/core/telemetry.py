"""Turns off our dependencies' calls home. The SDK never does this, since the host's environment is not ours."""

import os

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime reports at import, before its own switch can be called
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "",
}


def turn_off_telemetry() -> None:
    os.environ.update(TELEMETRY_OFF)
