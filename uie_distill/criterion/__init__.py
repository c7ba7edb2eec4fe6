"""Multilabel categorical cross-entropy. It needs NumPy, and imports only the framework of the scores that it gets."""

import zlib  # noqa: F401  (after Paddle 2.6 is loaded, importing it crashes the process)

from uie_distill.criterion.loss_function import Criterion

__all__ = ["Criterion"]
