"""The models of automed 0.1.0 must still be given the pixels that they were trained on."""

import nibabel
import numpy as np
import pytest
import tifffile
from dicom_items import enhanced, lut
from pydicom import uid

from automed.errors import UnreadableImage
from automed.imaging.reading import read_sample
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess
from automed.recipe.migration import migrated_preprocess

VALUES = (np.arange(4 * 6 * 8).reshape(4, 6, 8) ** 2 % 397).astype(np.uint16)
SAGITTAL = np.array([[0, 0, 4, 0], [-1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1]])
NIFTI = {
    "sagittal": (VALUES, SAGITTAL),
    "one slice": (VALUES[:, :, :1], SAGITTAL),
    "metal": (VALUES.astype(np.int16) * 50 - 1024, np.eye(4)),
}
DICOM = {
    "angiogram": {
        "SOPClassUID": uid.XRayAngiographicImageStorage,
        "ModalityLUTSequence": lut(0, np.arange(400) ** 2 // 4),
    },
    "shallow LUT": {"VOILUTSequence": lut(0, np.arange(512) * 8)},
    "padding": {"PixelPaddingValue": 0, "PixelPaddingRangeLimit": 99},
    "CT": {"Modality": "CT", "RescaleSlope": 20, "RescaleIntercept": -3024},
    "stray window": {"WindowCenter": -500, "WindowWidth": 20},
    "diffusion": enhanced((1, 0, 0, 0, 1, 0), [(0, 0, 5), (0, 0, 0)] * 2),
    "tomosynthesis": enhanced((0, -1, 0, 0.8, 0, -0.6), spacing=(2, 1)),
}
TIFF = {
    "four channels": (VALUES.T * 150, {"planarconfig": "contig"}),
    "hyperstack": (VALUES.reshape(2, 2, 6, 8), {"imagej": True}),
}
# From automed 0.1.0's read_volume(file, slices=3): the shape, and `weighted_mean`.
BEFORE = {
    "sagittal": ((3, 4, 8), 0.4974055),
    "one slice": ((1, 6, 4), 0.3709458),
    "metal": ((3, 6, 4), 0.5135438),
    "angiogram": ((3, 6, 8), 0.3386151),
    "shallow LUT": ((3, 6, 8), 0.0242708),
    "padding": ((3, 6, 8), 0.5020794),
    "CT": ((3, 6, 8), 0.5020794),
    "stray window": ((3, 6, 8), 1.0),
    "diffusion": ((3, 6, 8), 0.4588606),
    "tomosynthesis": ((3, 8, 6), 0.452566),
    "four channels": ((1, 8, 6, 3), 0.2050901),
    "hyperstack": ((3, 6, 8), 0.5020794),
}


def draw(name, folder, write_dicom):
    if name in NIFTI:
        nibabel.Nifti1Image(*NIFTI[name]).to_filename(folder / "a.nii")
        return folder / "a.nii"
    if name in TIFF:
        tifffile.imwrite(folder / "a.tif", TIFF[name][0], photometric="minisblack", **TIFF[name][1])
        return folder / "a.tif"
    return write_dicom(folder / "a.dcm", VALUES, **DICOM[name])


def weighted_mean(pixels):
    """A number that changes when pixels change places, too."""
    return float(np.average(pixels.ravel(), weights=np.arange(pixels.size) ** 2 % 101))


@pytest.mark.parametrize("name", BEFORE)
def test_version_1_keeps_the_pixels_that_version_2_changes(tmp_path, write_dicom, name):
    def seen(version):
        options = Preprocess.model_validate(migrated_preprocess({"slices": 3}, version))
        pixels = np.stack(read_sample(sample, options).slices)
        return pixels.shape, pytest.approx(weighted_mean(pixels), abs=1e-6)

    sample = Sample(name, draw(name, tmp_path, write_dicom))
    assert seen(1) == BEFORE[name]
    if name in ("diffusion", "hyperstack"):
        with pytest.raises(UnreadableImage, match="2 volumes"):
            seen(2)
    else:
        assert seen(2) != BEFORE[name]
