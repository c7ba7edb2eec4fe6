"""The fast path for x86 CPUs. Paddle's eager mode does not use oneDNN, whose kernels are several times as fast as its own.

`onednn` binds the library, and `kernels` and `products` apply it to NumPy arrays. `attention`, `blocks` and `functions` add
the gradients, and `autograd` attaches those to Paddle's tensors. The back end uses `operators`, `adamw` and `self_test`.
"""
