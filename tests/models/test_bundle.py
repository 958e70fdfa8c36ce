import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from models.bundle import DEFAULT, Bundle, seal
from models.errors import BundleError

GRAPHS = [name for name in Bundle.open().files if name.endswith(".onnx")]


def test_the_shipped_bundle_is_whole_small_and_free_of_pickles():
    bundle = Bundle.open()
    bundle.verify()
    assert sum(path.stat().st_size for path in DEFAULT.rglob("*")) < 100e6
    assert {name.rpartition(".")[2] for name in bundle.files} == {"onnx", "weights", "npz"}
    assert all(bundle.arrays(name) for name in bundle.files if name.endswith(".npz"))


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_meet_tensorrts_rules(name):
    model = onnx.load(DEFAULT / name)
    assert model.ir_version <= 10
    assert [(opset.domain, opset.version >= 17) for opset in model.opset_import] == [("", True)]
    assert all(size.dim_value > 0 for tensor in model.graph.input for size in tensor.type.tensor_type.shape.dim)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {output: node for node in model.graph.node for output in node.output}
    weights = 0
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            zero_point = stored[node.input[2]]
            assert zero_point.dtype == np.int8  # a quantised bias would be int32
            assert not zero_point.any()
            assert (stored[node.input[1]] > 0).all()
        if node.op_type in ("Conv", "MatMul") and (maker := makers.get(node.input[1])) and maker.input[0] in stored:
            weights += 1
            assert maker.op_type == "DequantizeLinear"
            assert stored[maker.input[1]].size == stored[maker.input[0]].shape[0 if node.op_type == "Conv" else 1]
    assert weights


def test_swins_layer_norms_are_single_nodes():
    operators = [node.op_type for node in onnx.load(DEFAULT / "oct/swin_96.onnx").graph.node]
    assert (operators.count("LayerNormalization"), operators.count("Sqrt")) == (29, 0)


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small/oct").mkdir(parents=True)
    shutil.copy(DEFAULT / "oct/heads.npz", tmp_path / "small/oct")
    return seal(tmp_path / "small", {"oct": Bundle.open().parts["oct"]}, "test")


def test_a_damaged_file_is_named(small):
    (small.folder / "oct/heads.npz").write_bytes(b"not what was sealed")
    with pytest.raises(BundleError, match=r"oct/heads\.npz is missing or damaged"):
        small.arrays("oct/heads.npz")


def test_a_damaged_manifest_is_refused(small):
    (small.folder / "manifest.json").write_text("{")
    with pytest.raises(BundleError, match="damaged"):
        Bundle.open(small.folder)


def test_an_overlay_reads_through_to_its_parent_and_fits_no_other(small, tmp_path):
    (tmp_path / "site/oct").mkdir(parents=True)
    np.savez(tmp_path / "site/oct/val.npz", site=[1])
    overlay = seal(tmp_path / "site", small.parts, "site", parent=small)
    assert overlay.path("oct/heads.npz") == small.path("oct/heads.npz")
    assert list(overlay.arrays("oct/val.npz")) == ["site"]
    with pytest.raises(BundleError, match="another bundle"):
        Bundle.open(overlay.folder, Bundle.open())
