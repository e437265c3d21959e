"""Readers as plugins."""

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image

import automed
from automed.plugin.registry import Registry
from automed.testing import ContractError, check_component
from automed_plugins.readers.npy import Npy
from scans import write_scans

VOXELS = np.random.default_rng(0).integers(0, 999, (6, 32, 32), np.int16)
PLUGIN = """
import numpy as np
import automed

class Greys(automed.Reader):
    name = "greys"
    suffixes = (".grey",)
    width: int = 1

    def read(self, file):
        values = np.fromfile(file, np.uint8).reshape(-1, self.width)
        return automed.Volume(values, modality="picture")

@automed.hookimpl
def automed_readers():
    return [Greys]
"""


def test_the_bundled_readers_keep_the_contract(tmp_path, write_dicom):
    write_dicom(tmp_path / "dicom.dcm", VOXELS)
    Image.fromarray(VOXELS[0].astype(np.uint16)).save(tmp_path / "picture.png")
    np.save(tmp_path / "npy.npy", VOXELS)
    for name in ("nifti.nii.gz", "nifti.hdr"):
        nibabel.save(nibabel.Nifti1Image(VOXELS, np.eye(4)), tmp_path / name)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOXELS), tmp_path / "itk.nrrd")
    for name in ("dicom", "picture", "npy", "nifti", "itk"):
        check_component(Registry().find("reader", name), *tmp_path.glob(f"{name}.*"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_of": lambda *_: "any"}, "claims notes.txt"),
        ({"read": lambda *_: VOXELS}, "must return an automed.Volume"),
        ({"read": lambda *_: automed.Volume(VOXELS)}, "cut short"),
        ({"read": lambda *_: automed.Volume(VOXELS, np.diag([1, 1, 0, 1]))}, "An affine is"),
        (
            {"read": lambda *_: automed.Volume(np.random.default_rng().random((4, 4)))},
            "other values",
        ),
    ],
)
def test_the_checker_names_what_a_reader_gets_wrong(tmp_path, changes, cause):
    np.save(tmp_path / "a.npy", VOXELS)
    with pytest.raises(ContractError, match=cause):
        check_component(
            type("Broken", (Npy,), {"__module__": __name__, **changes}), tmp_path / "a.npy"
        )


def test_a_new_format_gives_what_the_same_pixels_give_in_png(run, tmp_path, monkeypatch):
    (plugin := tmp_path / "greys.py").write_text(PLUGIN)
    pngs, data = write_scans(tmp_path / "pngs"), tmp_path / "data"
    for file in pngs.rglob("*.png"):
        (new := data / file.relative_to(pngs).with_suffix(".grey")).parent.mkdir(
            parents=True, exist_ok=True
        )
        (pixels := np.asarray(Image.open(file))).tofile(new)
    result = run({"plugins": [plugin], "preprocess.readers.greys.width": pixels.shape[1]}, data)
    assert result.test == run({}, pngs).test
    monkeypatch.setattr("automed.plugin.registry._readers", ())
    with pytest.raises(automed.AutomedError, match=r'missing: "greys" from greys\.py'):
        automed.load(result)
    model = automed.load(result, plugins=[plugin])
    assert model.predict(data)["tumour"].to_pylist() == pytest.approx(
        model.predict(pngs)["tumour"].to_pylist()
    )


def test_a_readers_unknown_option_is_named(run):
    with pytest.raises(automed.AutomedError, match='Did you mean "most_frames"'):
        run({"preprocess.readers.video.most_frame": 3})
