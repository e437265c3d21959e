"""Switching off the reports that libraries would send to their makers."""

import os
import sys
from typing import Any

_OPT_OUTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",  # huggingface-hub, and so timm and transformers
    "HF_XET_TELEMETRY_ENABLED": "0",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def switch_off() -> None:
    """For this process and its children. A library that is already loaded is told directly."""
    os.environ.update(_OPT_OUTS)
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()


def import_openvino() -> Any:
    """OpenVINO without its telemetry package, whose older versions heed no variable."""
    hidden = "openvino_telemetry" not in sys.modules
    if hidden:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]
    return openvino
