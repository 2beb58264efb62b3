"""The torch modules, and their export to the ONNX files of a bundle."""
