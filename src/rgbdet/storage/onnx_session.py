"""Opening ONNX files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rgbdet.base.errors import RgbdetError
from rgbdet.base.extras import optional
from rgbdet.parallel.threads import WORKERS
from rgbdet.storage.files import parsing, require_file

MAX_ONNX_BYTES = 2 << 30
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def open_session(path: Path, device: str = "auto") -> Any:
    """An ONNX Runtime session, on a GPU where its build has one."""
    runtime = optional("onnxruntime", "onnx", str(path))
    require_file(path, MAX_ONNX_BYTES)
    has_gpu = CUDA in runtime.get_available_providers()
    if device not in ("auto", "cpu") and not (has_gpu and device.startswith("cuda")):
        cure = "Use --device cpu, or install onnxruntime-gpu for cuda."
        raise RgbdetError("--device", f"ONNX Runtime has no {device} here", cure)
    gpu = [(CUDA, {"device_id": device[5:] or "0"})] if has_gpu and device != "cpu" else []
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # By itself it counts the machine's cores, also those that this process may not use.
    options.intra_op_num_threads = WORKERS
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with parsing(path, "an ONNX model in one file", "Export or copy it again."):
        return runtime.InferenceSession(path.read_bytes(), options, providers=[*gpu, CPU])
