import pytest

from device.errors import DeviceError
from device.home import Home
from device.settings import Settings


def test_settings_survive_saving_and_ignore_the_environment(home, monkeypatch):
    settings = Settings().changed(site={"name": 'Kliniki "Juu"'}, camera={"dicom": {"port": 104}})
    settings.save(Home(home))
    monkeypatch.setenv("STORAGE", '{"keep_images_days": 1}')
    assert Settings.load(Home(home)) == settings
    assert Settings.load(Home(home)).storage.keep_images_days is None


def test_a_file_saved_on_windows_reads_the_same(home):
    Home(home).create().settings.write_text("[storage]\nkeep_images_days = 90\n", encoding="utf-8-sig", newline="\r\n")
    assert Settings.load(Home(home)).storage.keep_images_days == 90


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"[storage]\nkeep_image_days = 90", "storage.keep_image_days: there is no such setting"),
        (b"[storeage]\nkeep_images_days = 90", "storeage: there is no such setting"),
        (b"_env_file = 'x'", "_env_file: there is no such setting"),
        (b"[storage]\nkeep_images_days = 0", "storage.keep_images_days"),
        (b"[storage]\nkeep_images_days = true", "storage.keep_images_days"),
        (b"[camera.dicom]\nport = 'high'", "camera.dicom.port"),
        (b"[site]\nname = Hilltop", "not valid TOML.*line 2"),
        ("[site]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_and_never_becomes_a_default(home, text, named):
    Home(home).create().settings.write_bytes(text)
    with pytest.raises(DeviceError, match=named) as caught:
        Settings.load(Home(home))
    assert "\n" not in str(caught.value)
