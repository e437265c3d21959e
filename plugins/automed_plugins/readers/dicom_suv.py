"""From PET's activity to standardised uptake values (SUV), by body weight."""

from pydicom import Dataset
from pydicom.valuerep import TM

from automed_plugins.readers.dicom_tags import first_number

_DAY = 86_400


def suv_factor(header: Dataset) -> float:
    """The factor from becquerels per millilitre to SUV, or 1 if the header lacks any part of it."""
    if header.get("Units") != "BQML" or not header.get("RadiopharmaceuticalInformationSequence"):
        return 1
    tracer = header.RadiopharmaceuticalInformationSequence[0]
    correction = header.get("DecayCorrection")
    try:
        kilograms = first_number(header, "PatientWeight")
        dose = first_number(tracer, "RadionuclideTotalDose")
        half_life = first_number(tracer, "RadionuclideHalfLife")
        if not (kilograms and dose and half_life) or correction not in ("START", "ADMIN"):
            return 1
        if correction == "START":
            time = tracer.get("RadiopharmaceuticalStartTime")
            injected = _seconds(time or tracer.RadiopharmaceuticalStartDateTime[8:14])
            dose *= 0.5 ** ((_seconds(header.SeriesTime) - injected) % _DAY / half_life)
    except (AttributeError, ValueError):
        return 1
    return 1000 * kilograms / dose


def _seconds(written: str) -> int:
    time = TM(str(written))
    return 3600 * time.hour + 60 * time.minute + time.second
