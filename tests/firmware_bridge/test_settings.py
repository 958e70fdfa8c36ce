from pathlib import Path

import pytest
from pydantic import ValidationError

from firmware_bridge.settings import CameraSettings, DicomSettings, FolderSettings


def test_the_receiver_listens_on_loopback_until_told_otherwise():
    assert DicomSettings().host == DicomSettings(host=" localhost ").host == "127.0.0.1"


def test_a_typed_path_is_tidied():
    assert FolderSettings(path=" ~/exports/ ").path == Path.home() / "exports"
    assert FolderSettings(path="~exports").path == Path.cwd() / "~exports"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"folder": {"path": ""}}, "name the folder"),
        ({"folder": {"path": r"\\camera\exports"}}, "mount"),
        ({"folder": {"path": r"D:\exports"}}, "mount"),
        ({"dicom": {"ae_title": "A" * 17}}, "16"),
        ({"dicom": {"allowed_hosts": ["camera"]}}, "address"),
        ({"serial": {"port": "p", "baud": 10**10}}, "baud"),
        ({"dicom": {"alowed_hosts": []}}, "alowed_hosts"),
    ],
)
def test_mistakes_are_named(table, words):
    with pytest.raises(ValidationError, match=words):
        CameraSettings(**table)
