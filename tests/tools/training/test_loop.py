import pytest

torch = pytest.importorskip("torch")

from tools.training import loop  # noqa: E402


class PowerCutError(Exception):
    pass


def train(checkpoint, seed=0, cut_after=None):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(3, 1))
    steps = []

    def losses(random, device):
        if len(steps) == cut_after:
            raise PowerCutError
        steps.append(torch.from_numpy(random.normal(size=(8, 3))).float().to(device))
        yield (network(steps[-1]) - steps[-1][:, :1]).square().mean()

    groups = [{"params": network.parameters(), "lr": 0.1}]
    trained = loop.fit(network, groups, losses, lambda *_: "", loop.Schedule(60, seed), checkpoint)
    return trained[1].weight.detach()[0], len(steps)


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    whole, _ = train(tmp_path / "whole.pt")
    with pytest.raises(PowerCutError):
        train(tmp_path / "cut.pt", cut_after=25)
    resumed, steps = train(tmp_path / "cut.pt")
    assert steps == 35
    assert torch.equal(resumed, whole)
    assert whole[0] > 0.6
    assert not torch.equal(train(tmp_path / "other.pt", seed=1)[0], whole)
