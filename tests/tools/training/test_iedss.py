import cv2
import numpy as np
import pytest

from firmware_bridge.phantoms import fundus
from models.bundle import Bundle, seal
from models.engine import Engine
from models.iedss import cafpn, unet
from models.iedss.decision import VALIDATING_PATIENTS
from models.runtimes.known_answers import KnownAnswer
from tools.dataset import Example
from tools.errors import ToolError

torch = pytest.importorskip("torch")


def test_a_bundles_weights_come_back_into_pytorch():
    from tools.training.iedss.cafpn import CAFPN
    from tools.training.iedss.graphs import restore
    from tools.training.iedss.unet import UNet

    for network, graph, output in ((UNet(), unet.GRAPH, "maps"), (CAFPN(), cafpn.GRAPH, "classes")):
        known = KnownAnswer.of(Bundle.open(), graph)
        with torch.no_grad():
            answer = restore(network, Bundle.open(), graph).eval()(torch.from_numpy(known.inputs["view"]))[0]
        assert np.corrcoef(answer.ravel(), known.outputs[output].ravel())[0, 1] > 0.98


@pytest.fixture
def ultrawide(tmp_path):
    """Enough patients, who share four pictures to keep this quick."""
    examples = []
    for seed, split in enumerate(("train", "val")):
        for kind, label in (("normal", "NORMAL"), ("dr", "DR")):
            path = tmp_path / f"{kind}-{split}.png"
            cv2.imwrite(str(path), fundus.draw_ultrawide(kind, seed, side=1400)[..., ::-1])
            patients = (f"{path.stem}-{number}" for number in range(VALIDATING_PATIENTS))
            examples += [Example(path, "uwf", split, (label,), who, "drawn", "", "", {}) for who in patients]
    return examples


def test_training_on_labelled_ultrawide_photos_lifts_the_flag(ultrawide, tmp_path, monkeypatch):
    from tools.training import iedss

    monkeypatch.setattr("tools.training.iedss.graphs.CALIBRATION_IMAGES", 2)
    monkeypatch.setattr("tools.training.iedss.preliminary_screen.BATCH", 4)
    out = tmp_path / "bundle"
    bundle = seal(out, {"iedss": iedss.train(ultrawide, out, tmp_path / "run", 0, 0, Bundle.open())}, "test")
    reading = Engine(bundle).read([fundus.draw_ultrawide("dr", 1, side=1400)])
    assert reading.modality == "uwf"
    assert [finding.code for finding in reading.findings] == ["DR"]
    assert "unvalidated" not in {flag.name for flag in reading.flags}
    assert not bundle.parts["iedss"].decision["cohorts"]["fundus"]["normal"]


def test_training_from_nothing_names_the_masks_that_it_lacks(ultrawide, tmp_path):
    from tools.training import iedss

    with pytest.raises(ToolError, match="disc_mask"):
        iedss.train(ultrawide, tmp_path / "bundle", tmp_path / "run", 0, 0, None)
