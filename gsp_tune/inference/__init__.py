"""The one model that predicts: fitting, saving and applying it."""

MODEL_FILE = "model.safetensors"
