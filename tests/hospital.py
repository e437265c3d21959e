"""A drawn hospital study: a folder for each patient, and a sheet with one row each."""

import nibabel
import numpy as np
from pydicom import Dataset, uid
from scipy.ndimage import gaussian_filter

SIDE, SLICES = 32, 6
LESION = np.s_[10:22, 10:22]


def voxels(rng, lesion_in=()):
    noise = gaussian_filter(rng.normal(size=(SLICES, SIDE, SIDE)), (0, 1, 1))
    values = 40 + 15 * noise / noise.std()
    for plane in lesion_in:
        values[plane][LESION] += 150
    values[:, :2, :4] = [-100, -100, 250, 250]  # so that every volume has one scale of grey
    return values.round().astype("i2")


def write_slice(file, pixels, **tags):
    dataset = Dataset()
    dataset.SOPClassUID = uid.CTImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    file.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(file, enforce_file_format=True)


def write_series(folder, values, patient, description="Axial", prefix="IM", **tags):
    """The files' names are in no order."""
    own = {
        "PatientID": patient,
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[patient]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[patient, description]),
        "SeriesDescription": description,
        "Modality": "CT",
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [1, 1],
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    }
    for plane, name in enumerate(np.random.default_rng(0).permutation(len(values))):
        place = {"ImagePositionPatient": [0, 0, 3 * plane], "InstanceNumber": plane + 1}
        write_slice(folder / f"{prefix}{name}.dcm", values[plane], **own | place | tags)


def write_nifti(file, values):
    file.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values.T, np.diag([-1.0, -1, 3, 1])).to_filename(file)


def write_hospital(folder, patients=16, seed=0, series=("Axial",), nifti=False, masks=False):
    """Every other patient has a lesion, in two slices of each series."""
    rng = np.random.default_rng(seed)
    rows = [",".join(["patient", "diagnosis", "age", "sex", *series * (len(series) > 1)])]
    for number in range(patients):
        patient, top = f"P{seed}{number:02}", int(rng.integers(SLICES - 1))
        paths = [f"{patient}/{name}{'.nii.gz' * nifti}" for name in series]
        for name, path in zip(series, paths, strict=True):
            values = voxels(rng, [top, top + 1] * (number % 2))
            if nifti:
                write_nifti(folder / path, values)
            else:
                write_series(folder / path, values, patient, name)
        if masks:
            marked = np.zeros((SLICES, SIDE, SIDE), "u1")
            marked[top : top + 2, 8:24, 8:24] = 1
            write_nifti(folder / patient / "mask.nii.gz", marked)
        cells = [
            patient,
            ("normal", "tumour")[number % 2],
            str(rng.integers(30, 80)),
            "FFM"[top % 3],
        ]
        rows.append(",".join(cells + paths * (len(series) > 1)))
    (folder / "patients.csv").write_text("\n".join(rows))
    return folder
