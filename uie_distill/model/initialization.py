"""The initial values of the parameters that no pretrained model supplies."""

import numpy as np

from uie_distill.model.encoder_config import Shapes
from uie_distill.model.weights import Weights


def initialize_weights(shapes: Shapes, seed: int) -> Weights:
    """Return Xavier-uniform matrices and zero vectors."""
    rng = np.random.default_rng(seed)
    weights = {}
    for name, shape in shapes.items():
        bound = (6 / sum(shape)) ** 0.5 if len(shape) == 2 else 0
        weights[name] = (rng.uniform(-1, 1, shape) * bound).astype(np.float32)
    return weights
