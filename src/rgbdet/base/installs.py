"""Which install has each library that the light one, `pip install ./runtime`, leaves out."""

COMPLETE = (
    "The light install only predicts from an exported .onnx file. For the complete one, run "
    '`pip install ".[onnx]"` in a clone of rgbdet, with Python 3.11 or later.'
)
FORMATS = 'Run: pip install "rgbdet[formats]"'

CURES = {
    **dict.fromkeys(("huggingface_hub", "jinja2", "safetensors", "scipy"), COMPLETE),
    **dict.fromkeys(("timm", "torch", "torchvision", "transformers"), COMPLETE),
    **dict.fromkeys(("h5py", "imagecodecs", "OpenEXR"), FORMATS),
}
