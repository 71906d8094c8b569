"""torch utilities that training and inference share: devices, padding, layers and ONNX export."""
