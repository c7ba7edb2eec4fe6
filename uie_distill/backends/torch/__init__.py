"""PyTorch, with CUDA graphs on a GPU."""
