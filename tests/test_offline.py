import json
import os
import re
import subprocess
import sys

import pytest

import offline_session
from automed import AutomedError
from automed.auditing import likeness
from automed_plugins.backbones.timm_models import MobileNet

HUB_FIRST = """
from huggingface_hub import constants
assert not constants.HF_HUB_DISABLE_TELEMETRY
import automed
print(constants.HF_HUB_DISABLE_TELEMETRY)
"""


def as_a_new_user(*words, cwd=None):
    """The last line that Python prints, where nobody has opted out of anything."""
    opt_out = re.compile("TELEMETRY|OFFLINE|DO_NOT_TRACK|^CI$")
    environment = {name: value for name, value in os.environ.items() if not opt_out.search(name)}
    printed = subprocess.check_output([sys.executable, *words], cwd=cwd, env=environment, text=True)
    return printed.splitlines()[-1]


def test_with_the_weights_at_hand_nothing_goes_online_and_no_telemetry_is_on(scans, tmp_path):
    try:
        likeness.fetch_weights()
        MobileNet().download()
    except (likeness.NoWeights, AutomedError):
        pytest.skip("the networks' weights are not on this machine, and cannot be fetched")
    seen = json.loads(as_a_new_user(offline_session.__file__, scans, cwd=tmp_path))
    assert (tmp_path / "model.onnx").exists()
    assert "torch" not in seen.pop("user agent")
    assert seen == {"attempts": [], "onnxruntime": "1", "hf_xet": False, "openvino": []}


def test_the_hubs_telemetry_goes_off_though_its_client_was_imported_first():
    assert as_a_new_user("-c", HUB_FIRST) == "True"
