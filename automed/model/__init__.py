"""A fitted model: predicting, saving and loading, ONNX, heat maps and outliers."""
