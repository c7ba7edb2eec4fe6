"""A caller's labels with one target for each score. Tensors stay on the device, so a compiler can trace this."""

from uie_distill.criterion.arrays import ArrayLike, check_unit_interval, read_rectangular_array
from uie_distill.criterion.layout import ScoreLayout
from uie_distill.criterion.tensor_ops import Tensor, find_tensor_ops, get_tensor_ops


def read_multi_hot_targets(y_true: ArrayLike, layout: ScoreLayout, like: Tensor) -> Tensor:
    """Return `y_true` as float32 on the device of `like`."""
    ops = get_tensor_ops(like)
    if find_tensor_ops(y_true) is not ops:
        y_true = ops.call_untraced(lambda: ops.from_numpy(read_rectangular_array(y_true, "y_true", layout.shape), like))
    targets: Tensor = y_true
    if ops.get_shape(targets) != layout.shape:
        raise ValueError(f"y_true must have the shape {layout.shape}; found {list(targets.shape)}.")

    targets = ops.copy_to_device(ops.cast(targets.detach(), "float32"), like)
    is_valid = (targets >= 0) & (targets <= 1)
    if ops.is_traced(targets):  # A graph cannot raise an exception, so an invalid target makes the loss NaN.
        return ops.where(is_valid, targets, float("nan"))
    if 0 not in layout.shape and not is_valid.all():
        check_unit_interval(ops.to_numpy(targets), "y_true")
    return targets


def read_device_lengths(lengths: ArrayLike | None, layout: ScoreLayout, like: Tensor) -> Tensor:
    """Return `lengths` as int64 on the device of `like`, in a shape that broadcasts to [B]."""
    ops = get_tensor_ops(like)
    if lengths is None:
        return ops.create_range(1, like) + layout.length
    if find_tensor_ops(lengths) is ops and ops.is_traced(lengths):
        return ops.copy_to_device(ops.cast(lengths, "int64"), like)
    return ops.call_untraced(lambda: ops.from_numpy(layout.read_lengths(lengths), like))
