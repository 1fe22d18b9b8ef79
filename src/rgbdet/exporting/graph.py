"""All of prediction as one ONNX graph: estimate depth, preprocess, detect.

The stages are exported one by one and joined by the names of their tensors. So the detector sees
an input of plain variable size, and not the long expression that computes that size.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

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


def needs_torchscript(model: Model) -> bool:
    """A graph that needs it for one stage uses it for all, since it is much faster."""
    return model.run.recipe.detector != "closeup" or model.estimator is not None


def build_graph(model: Model, sample: Sample, proposals: int | None = None) -> onnx.ModelProto:
    """`sample` is the example input. With a number of `proposals`, all shapes are fixed to it."""
    static = proposals is not None
    export_stage = (torchscript if needs_torchscript(model) else torch_export).export_stage
    if static:
        export_stage = partial(torch_export.export_stage, static=True)
    example = {name: torch.tensor(value) for name, value in inputs_for(model, sample).items()}
    inputs, graph, renamed = dict(example), onnx.GraphProto(name="rgbdet"), {}
    defaults = {"threshold": torch.tensor(model.threshold), "full_masks": torch.tensor(True)}

    if model.uses_depth and model.estimator and (estimate := model.estimated(sample)):
        _append(graph, "estimator", torchscript.export_estimator(model.estimator, example["image"]))
        sample, example["depth"] = replace(sample, depth=estimate), torch.tensor(estimate.values)
        renamed["depth"] = "estimated_depth"

    stage = Preprocessing(model)
    _append(graph, "preprocessing", export_stage(stage, example, stage.outputs), renamed)

    detection = Detection(model, proposals)
    batch = model.preprocessor.batch([model.preprocessor.view(sample)])
    given = {"image": example["image"], "batch_image": batch.image.float().contiguous()} | defaults
    if model.uses_depth and batch.depth is not None:
        given["batch_depth"] = batch.depth.contiguous()
    if detection.locates:
        given |= {name: example[name] for name in ("depth", "intrinsics")}
    if model.run.encoder and "unit_is_clear" in stage.outputs:
        given["per_metre"] = torch.tensor(1.0)
        if static:
            given["unit_is_clear"] = torch.tensor(True)
        else:
            _append(graph, "unit_check", unit_check(model.run.encoder.span))
            renamed["threshold"] = "checked_threshold"
    last = export_stage(detection, given, detection.outputs)
    outputs = list(last.output) if static else declare(detection.outputs)
    _append(graph, "detection", last, renamed)

    if "depth" in renamed:
        outputs.insert(3 + model.run.masks, *declare(["estimated_depth"]))
    if "masks" not in detection.outputs:
        del defaults["full_masks"]
    shapes = {name: list(value.shape) for name, value in inputs.items()}
    graph.input.extend(declare(inputs, shapes) if static else declare([*inputs, *defaults]))
    graph.output.extend(outputs)
    for name, value in defaults.items():
        graph.initializer.append(onnx.numpy_helper.from_array(value.numpy(), name))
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
