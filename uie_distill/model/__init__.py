"""The architecture, decoding and model directories, in NumPy alone."""
