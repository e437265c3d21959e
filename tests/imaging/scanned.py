"""The same voxels as a DICOM series and as NIfTI."""

import nibabel
import numpy as np

from automed.ingest.manifest import Sample

AXIAL = np.array([[0, 0, 3], [0, 0.8, 0], [0.8, 0, 0]])
"""Steps between planes, rows and columns, towards the patient's left, back and head."""


def placed(steps, plane):
    spacing = np.linalg.norm(steps, axis=1)
    cosines = (steps / spacing[:, None])[[2, 1]].ravel()
    return {
        "ImageOrientationPatient": cosines.round(6).tolist(),
        "ImagePositionPatient": (plane * steps[0] - 20.0).round(4).tolist(),
        "PixelSpacing": spacing[1:].round(6).tolist(),
    }


def write_series(write_dicom, folder, voxels, steps=AXIAL, planes=None, **tags):
    """Names and numbers are shuffled, and each file has a rescale and a window of its own."""
    rng, files = np.random.default_rng(0), []
    for index, name in enumerate(rng.permutation(len(voxels))):
        own = placed(steps, index if planes is None else planes[index]) | {
            "Modality": "CT",
            "SeriesInstanceUID": "1.2",
            "InstanceNumber": int(rng.integers(99)),
            "RescaleSlope": (1, 0.5)[index % 2],
            "RescaleIntercept": -1024 - index,
            "WindowCenter": 10 * index,
            "WindowWidth": 400,
        }
        stored = (voxels[index] - own["RescaleIntercept"]) / own["RescaleSlope"]
        files.append(write_dicom(folder / f"IM{name}", stored.astype("u2"), **own | tags))
    return files


def series(files, masks=()):
    return Sample("scan", files[0], files=tuple(files), masks=tuple(masks))


def write_nifti(file, voxels, steps=AXIAL, origin=(0, 0, 0)):
    affine = np.eye(4)
    affine[:3, 3] = np.multiply(origin, (-1, -1, 1))
    affine[:3, :3] = (steps[::-1] * (-1, -1, 1)).T
    nibabel.Nifti1Image(voxels.T, affine).to_filename(file)
    return file
