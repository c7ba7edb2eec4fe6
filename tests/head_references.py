"""The heads' scores as plain loops over one row, to compare the batched code with."""

from bisect import bisect_right

import numpy as np

GAP_LENGTH_EDGES = [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96]


def create_random_weights(shapes, rng, scale=0.2):
    return {name: rng.normal(0, scale, shape).astype(np.float32) for name, shape in shapes.items()}


def compute_pointer_scores(features, name):
    """Return the dense scores [C, L, L]."""
    query, key, row, col = (features[f"{name}_{part}"] for part in ("query", "key", "row", "col"))
    return query @ key.T + row.T[:, :, None] + col.T[:, None]


def compute_pair_scores(weights, hidden, subject, object_, entity_firsts):
    """Return the pair head's scores [C]. `subject` and `object_` are (first, last) positions in `hidden`."""

    def apply_linear(name, x):
        return x @ weights[f"pair_output.{name}.weight"] + weights[f"pair_output.{name}.bias"]

    subject_vector = apply_linear("subject", hidden[list(subject)].ravel())
    object_vector = apply_linear("object", hidden[list(object_)].ravel())
    left, right = sorted([subject, object_])
    gap = list(range(left[1] + 1, right[0]))
    gap_maximum = apply_linear("gap", hidden[gap[:32] + gap[-32:]]).max(0) if gap else 0

    if subject == object_:
        bucket = 0
    elif right[0] <= left[1]:
        bucket = 1
    else:
        bucket = 1 + bisect_right(GAP_LENGTH_EDGES, len(gap))
    entity_count = min(len(set(entity_firsts).intersection(gap)), 5)
    is_reversed = object_ < subject
    distance_vector = weights["pair_output.distance.weight"][2 * bucket + is_reversed]
    count_vector = weights["pair_output.entity_count.weight"][2 * entity_count + is_reversed]

    sums = np.maximum(subject_vector + object_vector + gap_maximum + distance_vector + count_vector, 0)
    return apply_linear("classifier", np.concatenate([sums, np.tanh(subject_vector) * np.tanh(object_vector)]))
