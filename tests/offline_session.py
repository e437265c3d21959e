"""A user's session from fit to export, with every connection and name look-up refused.

It takes a folder of scans, works in the current folder, and prints what it saw as JSON.
"""

import json
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

ONLINE = (
    "socket.connect", "socket.getaddrinfo", "socket.gethostbyaddr", "socket.gethostbyname",
    "socket.getnameinfo", "socket.sendmsg", "socket.sendto",
)  # fmt: skip
seen = {"attempts": []}


def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        seen["onnxruntime"] = os.environ.get("ORT_DISABLE_TELEMETRY")
    if event in ONLINE:
        seen["attempts"].append(f"{event}{arguments}")
        raise OSError("This session has no network.")


def session(scans):
    import automed
    from automed.encoders import devices

    devices._WORTH_COMPILING = 0  # so that OpenVINO runs on so few images
    settings = {
        "optimizer.trials": 1,
        "optimizer.space.backbone": [{"use": "mobilenet", "blocks": 1}],
        "backbone.size": 32,
        "split.test": 0.3,
        "compute.device": "cpu",
    }
    result, image = automed.fit(scans, out="run", set=settings), next(scans.rglob("*.png"))
    model = automed.load(result)
    model.predict(image)
    automed.explain(result, image)
    model.export("model.onnx")


def telemetry():
    """What each library says of its own. The hub's oldest versions come without hf_xet."""
    from huggingface_hub.utils import build_hf_headers

    xet = find_spec("hf_xet") and import_module("hf_xet")
    return {
        "user agent": build_hf_headers(token=False)["user-agent"],
        "hf_xet": xet.XetConfig().get("telemetry.enabled") if xet else False,
        "openvino": [name for name in sys.modules if name.startswith("openvino_telemetry")],
    }


if __name__ == "__main__":
    sys.addaudithook(watch)
    session(Path(sys.argv[1]))
    print(json.dumps(telemetry() | seen))
