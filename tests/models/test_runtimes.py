import os
import subprocess
import sys
import time

import numpy as np
import onnxruntime
import psutil
import pytest

from models.bundle import DEFAULT, Bundle
from models.errors import BackendError
from models.runtimes import onnxruntime_backend
from models.runtimes import runtime as runtimes
from models.runtimes.known_answers import KnownAnswer
from models.runtimes.runtime import Runtime, available_backends

BUNDLE = Bundle.open()
GRAPH = "oct/swin_96.onnx"
KNOWN = KnownAnswer.of(BUNDLE, GRAPH)


@pytest.mark.parametrize("backend", available_backends())
def test_every_graph_gives_its_known_answer(backend):
    runtime = Runtime(BUNDLE, backend)
    for name in BUNDLE.files:
        if name.endswith(".onnx"):
            KnownAnswer.of(BUNDLE, name).check(runtime.graph(name))
    assert (runtime.backend, runtime.notices) == (backend, [])


@pytest.mark.skipif(sys.platform != "linux" or "openvino:CPU" not in available_backends(), reason="OpenVINO on Linux")
def test_a_graph_does_not_hold_its_original_weights_even_at_the_first_start(tmp_path):
    graph = Runtime(BUNDLE, "openvino:CPU", tmp_path).graph(GRAPH)
    KNOWN.check(graph)
    [mapped] = [one for one in psutil.Process().memory_maps() if one.path.startswith(str(tmp_path))]
    assert mapped.rss < mapped.size / 2


@pytest.mark.skipif("openvino:CPU" not in available_backends(), reason="OpenVINO is for x86")
def test_a_processor_with_only_avx2_gives_the_known_answers_and_the_same_disc():
    script = (
        "from models.bundle import Bundle; from models.engine import Engine;"
        "from firmware_bridge.phantoms.fundus import draw;"
        "engines = [Engine(Bundle.open(), name) for name in ('openvino', 'onnxruntime')]; engines[0].warm_up();"
        "print(*(engine.read([draw('normal')]).anatomy.disc_diameter for engine in engines))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    capped, reference = map(float, printed.split())
    assert capped == pytest.approx(reference, rel=0.03)


def test_a_shrunken_disc_fails_the_known_answer_though_the_rest_is_right():
    known = KnownAnswer.of(Bundle.open(), "iedss/unet.onnx")
    maps = known.outputs["maps"].copy()
    known.check(lambda inputs: {"maps": maps})
    disc = maps[0, 0]
    disc[disc > 0] -= np.median(disc[disc > 0])
    with pytest.raises(BackendError, match="wrong answer"):
        known.check(lambda inputs: {"maps": maps})


@pytest.fixture
def accelerator(monkeypatch):
    """A second backend, quicker than any real one, that answers as the test tells it to."""
    answers = []
    real = onnxruntime_backend.compile_graph
    monkeypatch.setattr(runtimes, "available_backends", lambda: ["onnxruntime:CUDA", "onnxruntime:CPU"])
    monkeypatch.setattr(
        onnxruntime_backend,
        "compile_graph",
        lambda path, device, *rest: (lambda inputs: answers[-1]) if device == "CUDA" else real(path, device, *rest),
    )
    return answers


@pytest.mark.parametrize("wrong", [lambda right: right[..., ::-1], lambda right: right * np.nan])
def test_a_backend_that_answers_wrongly_is_given_up_in_the_open(accelerator, tmp_path, wrong):
    accelerator.append({name: wrong(array) for name, array in KNOWN.outputs.items()})
    for _ in range(2):
        runtime = Runtime(BUNDLE, cache=tmp_path)
        assert runtime.backend == "onnxruntime:CPU"
        assert "onnxruntime:CUDA is not in use: it gave a wrong answer" in runtime.notices[0]


def test_the_fastest_backend_is_remembered_and_checked_again_at_each_start(accelerator, tmp_path):
    accelerator.append(KNOWN.outputs)
    assert Runtime(BUNDLE, cache=tmp_path).backend == "onnxruntime:CUDA"
    accelerator.append({name: -array for name, array in KNOWN.outputs.items()})
    runtime = Runtime(BUNDLE, cache=tmp_path)
    assert runtime.backend == "onnxruntime:CUDA"
    KNOWN.check(runtime.graph(GRAPH))
    assert (runtime.backend, len(runtime.notices)) == ("onnxruntime:CPU", 1)


def test_a_backend_that_dies_at_work_hands_the_same_input_to_the_next(accelerator):
    accelerator.append(KNOWN.outputs)
    runtime = Runtime(BUNDLE)
    graph = runtime.graph(GRAPH)
    accelerator.clear()
    KNOWN.check(graph)
    assert runtime.backend == "onnxruntime:CPU"


def test_one_bad_input_does_not_cost_the_backend():
    runtime = Runtime(BUNDLE, "onnxruntime")
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        runtime.graph(GRAPH)({"band": np.zeros((1, 1, 8, 8), np.float32)})
    KNOWN.check(runtime.graph(GRAPH))
    assert runtime.notices == []


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA really loads")
def test_a_provider_that_only_warns_is_not_taken_for_loaded():
    with pytest.raises(BackendError, match="CUDA provider did not load"):
        onnxruntime_backend.compile_graph(DEFAULT / "oct/layercam_96.onnx", "CUDA", False, None)


def test_a_mistyped_backend_lists_the_real_ones():
    with pytest.raises(BackendError, match=r"Choose from .*onnxruntime:CPU"):
        Runtime(BUNDLE, "onxruntime")


def test_telemetry_is_off_and_pytorch_stays_out():
    script = (
        "import os, sys; from models.engine import Engine; from models.runtimes.runtime import available_backends;"
        "available_backends();"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], sys.modules['openvino_telemetry'], 'torch' in sys.modules)"
    )
    plain = {name: value for name, value in os.environ.items() if name not in ("CI", "ORT_DISABLE_TELEMETRY")}
    assert subprocess.check_output([sys.executable, "-c", script], env=plain, text=True).split() == [
        "1",
        "None",
        "False",
    ]


def test_graphs_compiled_for_other_weights_go_after_a_month_unused(tmp_path):
    for name, days in (("0" * 16, 31), ("1" * 16, 29), ("notes", 400)):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    Runtime(BUNDLE, cache=tmp_path)
    assert [(tmp_path / name).exists() for name in ("0" * 16, "1" * 16, "notes")] == [False, True, True]
