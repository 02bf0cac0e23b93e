"""Models as ONNX files, which run with no JAX and no handprop."""
