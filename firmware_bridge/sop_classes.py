"""The DICOM storage classes that eye cameras send (PS3.4, table B.5-1)."""

_STORAGE = "1.2.840.10008.5.1.4.1.1."

TOMOGRAPHY = _STORAGE + "77.1.5.4"
PHOTOGRAPHY = (_STORAGE + "77.1.5.1", _STORAGE + "77.1.5.2")
WIDE_FIELD = (_STORAGE + "77.1.5.5", _STORAGE + "77.1.5.6")
SECONDARY_CAPTURE = (_STORAGE + "7", _STORAGE + "7.2", _STORAGE + "7.3", _STORAGE + "7.4")
VL_PHOTOGRAPH = _STORAGE + "77.1.4"

NEVER_GRADED = {
    _STORAGE + "77.1.5.7": "an en face image",
    _STORAGE + "77.1.5.8": "a volume analysis",
    _STORAGE + "81.1": "a thickness map",
    _STORAGE + "104.1": "a PDF report",
    _STORAGE + "66": "the camera's raw data",
    _STORAGE + "66.5": "a layer segmentation",
}
"""Accepted all the same, so that the camera's job completes."""

ACCEPTED = (TOMOGRAPHY, *PHOTOGRAPHY, *WIDE_FIELD, *SECONDARY_CAPTURE, VL_PHOTOGRAPH, *NEVER_GRADED)
