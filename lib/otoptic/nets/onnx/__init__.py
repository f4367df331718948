"""Writing and running ONNX twins, which predict without importing Keras."""
