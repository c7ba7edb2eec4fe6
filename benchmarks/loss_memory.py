"""Peak memory and time of the factored loss of three heads, forward and backward. A GPU needs --backend torch."""

import importlib
import time

import numpy as np
from common import get_peak_megabytes, parse_arguments

from uie_distill.criterion.losses import compute_factored_losses
from uie_distill.criterion.planning import LabelPlan, plan_labels
from uie_distill.criterion.tensor_ops import get_tensor_ops

HEAD_SIZE = 64
LABELS_PER_SAMPLE = 20
STEP_COUNT = 3


def create_tensor(framework, array, device, requires_grad=False):
    if framework.__name__ == "torch":
        return framework.tensor(array, device=device, requires_grad=requires_grad)
    return framework.to_tensor(array, place=device, stop_gradient=not requires_grad)


def create_head(framework, device, sample_count, length, class_count):
    """Return random inputs [query, key, row, col] and a plan of random labels."""
    rng = np.random.default_rng(0)
    sizes = (HEAD_SIZE, HEAD_SIZE, class_count, class_count)
    arrays = [rng.standard_normal((sample_count, length, size), np.float32) / 2 for size in sizes]
    labels = rng.integers(0, [sample_count, class_count, length, length], (sample_count * LABELS_PER_SAMPLE, 4))
    plan = plan_labels(labels, sample_count, class_count, length)
    inputs = [create_tensor(framework, array, device, requires_grad=True) for array in arrays]
    return inputs, LabelPlan(*[create_tensor(framework, field, device) for field in plan])


def measure_step_seconds(heads):
    start_time = time.perf_counter()
    loss = 0
    for (query, key, row, col), plan in heads:
        ops = get_tensor_ops(query)
        valid_mask = ops.create_range(row.shape[1], row) > 0
        pair = ops.matmul(query, key, transpose_b=True)
        loss = loss + compute_factored_losses(pair, row, col, valid_mask, plan, check_range=False).mean()
    loss.backward()
    loss.item()  # waits for the device
    return time.perf_counter() - start_time


def main():
    options = parse_arguments(__doc__, backend="paddle", device="cpu", batch_size=16, length=512, predicate_count=216)
    framework = importlib.import_module(options.backend)

    def create_heads(length):
        class_counts = (2, options.predicate_count, options.predicate_count)
        return [create_head(framework, options.device, options.batch_size, length, count) for count in class_counts]

    def get_device_peak_megabytes():
        return get_peak_megabytes() if options.device == "cpu" else framework.cuda.max_memory_allocated() / 2**20

    measure_step_seconds(create_heads(8))  # loads the kernels
    heads = create_heads(options.length)
    initial_megabytes = get_device_peak_megabytes()
    seconds = min(measure_step_seconds(heads) for _ in range(STEP_COUNT))
    dense_gigabytes = options.batch_size * options.predicate_count * options.length**2 * 4 / 1e9
    print(f"{get_device_peak_megabytes() - initial_megabytes:.0f} MB and {seconds * 1000:.0f} ms a step")
    print(f"One dense score tensor would be {dense_gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
