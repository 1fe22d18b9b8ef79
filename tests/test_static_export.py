"""The export of fixed shapes, for TensorRT and OpenVINO."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

import rgbdet
from rgbdet import RgbdetError
from rgbdet.inference.exported import inputs_for

# Marked as supported in docs/operators.md of onnx-tensorrt 10.15. Those whose output's shape
# depends on the data, such as NonZero, are left out.
TENSORRT = """Abs Acos Add And AveragePool Cast CastLike Clip Concat Constant Conv DepthToSpace Div
Equal Erf Exp Expand Floor Gather GatherElements GatherND Gemm Greater GreaterOrEqual GridSample
Identity InstanceNormalization LayerNormalization Less LessOrEqual Log LogSoftmax MatMul Max Min Mod
Mul Neg Not Or Pad Pow Reciprocal ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum
Relu Reshape Resize Round Shape Sigmoid Sign Slice Softmax SpaceToDepth Split Sqrt Squeeze Sub Tanh
Tile TopK Transpose Trilu Unsqueeze Where"""


@pytest.fixture(scope="module")
def static(model, tmp_path_factory):
    return rgbdet.export(model, tmp_path_factory.mktemp("static"), static="128x96")["file"]


@pytest.fixture
def own(model, scenes):
    return model.predict(scenes / "images/0020.jpg")


@pytest.mark.slow
def test_it_holds_only_what_tensorrt_takes(static):
    graph = onnx.shape_inference.infer_shapes(onnx.load(static), data_prop=True).graph
    assert {node.op_type for node in graph.node} <= set(TENSORRT.split())
    for node in graph.node:
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type == "Resize":
            assert not given.get("antialias")
            assert given["mode"] in (b"nearest", b"linear")
        assert "image" not in node.input or node.op_type == "Cast"
    for value in (*graph.input, *graph.output, *graph.value_info):
        assert all(side.dim_value for side in value.type.tensor_type.shape.dim), value.name
        assert value.type.tensor_type.elem_type != TensorProto.DOUBLE


@pytest.mark.slow
def test_it_predicts_as_its_run_at_its_own_size_alone(static, own, scenes):
    loaded = rgbdet.load(static)
    found = loaded.predict(scenes / "images/0020.jpg")
    assert found.names == own.names != []
    assert found.boxes == pytest.approx(own.boxes, abs=1)
    with pytest.raises(RgbdetError, match="--static 64x48"):
        loaded.predict(own.source.image[::2, ::2])
    feed = inputs_for(loaded, own.source)
    feed["depth"] = feed["depth"] * 100
    assert onnxruntime.InferenceSession(static).run(["count"], feed) == [-1]


@pytest.mark.slow
def test_openvino_runs_it(model, static, own):
    openvino = pytest.importorskip("openvino")
    compiled = openvino.compile_model(static, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    out = compiled(inputs_for(model, own.source))
    nearest = np.abs(out["boxes"][:, None] - own.boxes).max(2).argmin(0)
    assert out["count"] >= len(own) > 0
    assert out["positions"][nearest] == pytest.approx(own.positions, abs=0.03)


def test_what_has_no_fixed_form_is_refused(model, scenes):
    with pytest.raises(RgbdetError, match="cannot be combined"):
        rgbdet.export(model, static="128x96", int8=scenes)
    with pytest.raises(RgbdetError, match="--static"):
        rgbdet.export(model, static="128")
