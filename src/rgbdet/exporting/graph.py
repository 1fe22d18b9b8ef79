"""All of prediction as one ONNX graph: estimate depth, preprocess, detect.

The stages are exported one by one and joined by the names of their tensors. So the detector sees
an input of plain variable size, and not the long expression that computes that size.
"""

from __future__ import annotations

from dataclasses import replace

import onnx
import torch

from rgbdet.exporting import torch_export, torchscript
from rgbdet.exporting.depth_unit import unit_check
from rgbdet.exporting.detection import Detection
from rgbdet.exporting.preprocessing import Preprocessing
from rgbdet.exporting.signature import IR_VERSION, OPSET, declare
from rgbdet.inference.exported import inputs_for
from rgbdet.inference.model import Model
from rgbdet.structures import Sample


def build_graph(model: Model, sample: Sample) -> onnx.ModelProto:
    """`sample` is the example input. `threshold` is optional, and by default the model's."""
    feed = inputs_for(model, sample, model.threshold)
    inputs: list[str] = [
        name for name in ("image", "depth", "intrinsics", "threshold") if name in feed
    ]
    outputs = ["boxes", "scores", "labels", *["masks"] * model.run.masks]
    example = {name: torch.tensor(feed[name]) for name in inputs}
    threshold = example.pop("threshold")
    # A graph that needs TorchScript for one stage uses it for all, since it is much faster.
    needs_torchscript = model.run.recipe.detector != "closeup" or model.estimator is not None
    export_stage = (torchscript if needs_torchscript else torch_export).export_stage
    graph, renamed = onnx.GraphProto(name="rgbdet"), {}

    if model.uses_depth and model.estimator and (estimate := model.estimated(sample)):
        _append(graph, "estimator", torchscript.export_estimator(model.estimator, example["image"]))
        sample, example["depth"] = replace(sample, depth=estimate), torch.tensor(estimate.values)
        renamed["depth"] = "estimated_depth"

    stage = Preprocessing(model)
    _append(graph, "preprocessing", export_stage(stage, example, stage.outputs), renamed)
    if model.run.encoder and "unit_is_clear" in stage.outputs:
        _append(graph, "unit_check", unit_check(model.run.encoder.span))
        renamed["threshold"] = "checked_threshold"

    batch = model.preprocessor.batch([model.preprocessor.view(sample)])
    example = {"image": example["image"], "threshold": threshold}
    example["batch_image"] = batch.image.float().contiguous()
    if model.uses_depth and batch.depth is not None:
        example["batch_depth"] = batch.depth.contiguous()
    detection = Detection(model.detector, model.run.calibration)
    _append(graph, "detection", export_stage(detection, example, outputs), renamed)

    graph.input.extend(declare(inputs))
    graph.output.extend(declare([*outputs, *["estimated_depth"] * ("depth" in renamed)]))
    graph.initializer.append(onnx.numpy_helper.from_array(feed["threshold"], "threshold"))
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def _append(
    graph: onnx.GraphProto, name: str, stage: onnx.GraphProto, renamed: dict[str, str] | None = None
) -> None:
    """Add a stage's nodes and weights. `renamed` connects some of its inputs to other tensors."""
    onnx.compose.add_prefix_graph(
        stage,
        f"{name}/",
        rename_inputs=False,
        rename_outputs=False,
        rename_value_infos=False,
        inplace=True,
        name_map=dict(renamed or {}),
    )
    for entry in (*stage.node, *stage.initializer):  # Stack traces, which hold local paths.
        entry.ClearField("doc_string")
        entry.ClearField("metadata_props")
    graph.node.extend(stage.node)
    graph.initializer.extend(stage.initializer)
