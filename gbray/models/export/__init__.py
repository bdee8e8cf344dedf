"""A model as ONNX, with a script that predicts without gbray."""

import os

# ONNX Runtime reports to its maker unless this is set when it starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
