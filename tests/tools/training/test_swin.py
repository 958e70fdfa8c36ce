import numpy as np
import pytest

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")

from firmware_bridge.phantoms import oct as phantoms  # noqa: E402
from models.oct import layercam, swin  # noqa: E402
from models.oct.decision import Decider  # noqa: E402
from models.oct.preprocess import BAND_HEIGHTS, middle_rows, network_input, prepare  # noqa: E402
from models.runtimes.runtime import Runtime  # noqa: E402
from tools.training.oct.graphs import LayerCam, backbone_of, smooth  # noqa: E402
from tools.training.oct.swin import IMAGENET_WEIGHTS, BandSwin  # noqa: E402


@pytest.fixture(scope="module")
def shipped(engine):
    return backbone_of(engine.bundle).eval()


def test_it_computes_what_timms_swin_does():
    torch.manual_seed(0)
    stock = timm.create_model(IMAGENET_WEIGHTS, num_classes=0).eval()
    torch.manual_seed(0)
    ours = BandSwin(pretrained=False).eval()
    grey = torch.rand(2, 1, 224, 224)
    mean, deviation = (torch.tensor(stock.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        torch.testing.assert_close(ours(grey), stock((grey - mean) / deviation), atol=1e-4, rtol=0)


def test_smoothing_changes_the_weights_and_not_the_function():
    backbone, band = BandSwin(pretrained=False).eval(), torch.rand(1, 1, 96, 448)
    with torch.no_grad():
        before, weight = backbone(band), backbone.last_block.mlp.fc1.weight.clone()
        smooth(backbone, [band])
        torch.testing.assert_close(backbone(band), before, atol=1e-4, rtol=0)
    assert not torch.allclose(backbone.last_block.mlp.fc1.weight, weight)


@pytest.mark.parametrize("height", BAND_HEIGHTS)
def test_layercam_on_the_device_matches_autograd(engine, shipped, height):
    band = middle_rows(prepare(phantoms.draw("hole")).canvas, height)
    decider = Decider.of(engine.bundle)
    direction = layercam.direction(decider.heads.diseases[:, :-1], decider.thresholds.trained.index("MH"))

    seen = []
    with shipped.last_block.norm1.register_forward_hook(lambda module, inputs, output: seen.append(output)):
        tokens, layout = shipped.trunk(torch.from_numpy(network_input(band)))
        score = shipped.tail(tokens, layout)[0] @ torch.from_numpy(direction)
    (gradient,) = torch.autograd.grad(score, seen)
    expected = (gradient.relu() * seen[0].relu()).sum(-1)[0].detach().numpy()[np.argsort(layout.order)]

    with torch.no_grad():
        spelt_out = LayerCam(shipped, height)(tokens, torch.from_numpy(direction)).numpy()
    assert spelt_out.shape == (height // 32, 14)
    np.testing.assert_allclose(spelt_out.ravel() / expected.size, expected, atol=1e-3 * np.abs(expected).max())

    runtime = Runtime(engine.bundle, engine.backend)
    inputs = {"tokens": swin.embed(runtime, band).tokens, "direction": direction}
    quantised = runtime.graph(layercam.graph_name(height))(inputs)["heat"]
    assert np.corrcoef(quantised.ravel(), expected)[0, 1] > 0.97
