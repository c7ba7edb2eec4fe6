"""The optimizer's policy: learning rates by depth, clipping and loss scaling, with no read from the device."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from uie_distill.backends.network import Network
from uie_distill.backends.protocol import TrainedParameter
from uie_distill.common.hardware import get_world_size
from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.model.encoder_config import WORD_EMBEDDINGS
from uie_distill.model.weights import Weights
from uie_distill.training.task import Batch

# float16's loss scale doubles in 1,000 steps, and halves on an overflow.
_INITIAL_LOSS_SCALE = 2.0**12
_LOSS_SCALE_GROWTH = 2 ** (1 / 1000)
_LOSS_SCALE_KEY = "loss_scale"


class OptimizerSettings(NamedTuple):
    layer_decay: float
    head_rate_factor: float
    weight_decay: float
    max_grad_norm: float  # 0 does not clip
    train_embeddings: bool


def _get_learning_rate_multiplier(name: str, layer_count: int, settings: OptimizerSettings) -> float:
    if not name.startswith("encoder."):
        return settings.head_rate_factor
    layer = re.search(r"layers\.(\d+)", name)
    depth = layer_count - 1 - int(layer[1]) if layer else layer_count
    return settings.layer_decay**depth


def _select_trained_parameters(network: Network, settings: OptimizerSettings) -> dict[str, TrainedParameter]:
    """Matrices decay, and vectors do not."""
    parameters = {}
    for name, tensor in network.parameters.items():
        if name != WORD_EMBEDDINGS or settings.train_embeddings:
            multiplier = _get_learning_rate_multiplier(name, network.config.num_hidden_layers, settings)
            parameters[name] = TrainedParameter(tensor, multiplier, settings.weight_decay if tensor.ndim == 2 else 0.0)
    return parameters


class Updater:
    def __init__(self, network: Network, compute_loss: Callable[[Batch], Tensor], settings: OptimizerSettings) -> None:
        backend = network.backend
        self.optimizer = backend.create_optimizer(_select_trained_parameters(network, settings))
        self._ops = backend.operators
        self._compute_loss = compute_loss
        self._max_grad_norm = settings.max_grad_norm
        self._scales_loss = network.precision == "float16"
        self._loss_scale = self._create_scalar(_INITIAL_LOSS_SCALE if self._scales_loss else 1)
        self._loss_sum = self._create_scalar(0)
        self._one = self._create_scalar(1)
        self._accumulate_compiled = backend.compile_step(self._accumulate_gradients)
        self._apply_compiled = backend.compile_step(self._apply_gradients)

    def _create_scalar(self, value: float) -> Tensor:
        return self._ops.transfer_arrays(np.array([value], np.float32)).reshape([])

    def step(self, batches: Sequence[Batch], learning_rate: float) -> None:
        for batch in batches:
            self._accumulate_compiled(batch)
        if get_world_size() > 1:
            self.optimizer.all_reduce_gradients()
        self.optimizer.set_learning_rate(learning_rate)
        self._apply_compiled(None)

    def _accumulate_gradients(self, batch: Batch) -> None:
        loss = self._compute_loss(batch)
        self.optimizer.accumulate_gradients(loss * self._loss_scale)
        self._ops.assign(self._loss_sum, self._loss_sum + loss.detach())

    def _apply_gradients(self, _: None) -> None:
        ops = self._ops
        norm = self.optimizer.compute_gradient_norm() / self._loss_scale
        gradient_scale = 1 / self._loss_scale
        if self._max_grad_norm:
            gradient_scale = gradient_scale / ops.maximum(norm / self._max_grad_norm, self._one)
        if not self._scales_loss:
            self.optimizer.step(gradient_scale, is_finite=None)
            ops.assign(self._loss_sum, self._loss_sum + norm * 0)  # a gradient that is not finite shows in the loss
            return
        is_finite = norm.isfinite()
        self.optimizer.step(gradient_scale, is_finite)
        growth = 0.5 + (_LOSS_SCALE_GROWTH - 0.5) * ops.cast(is_finite, "float32")
        ops.assign(self._loss_scale, self._loss_scale * growth)

    def pop_loss_sum(self) -> float:
        """Return this rank's part of the losses since the last call. This waits for the device."""
        loss_sum = float(self._loss_sum)
        self._ops.assign(self._loss_sum, self._one * 0)
        return loss_sum

    def get_state(self) -> Weights:
        """Return all that training changes."""
        return self.optimizer.get_state() | {_LOSS_SCALE_KEY: self._ops.to_numpy(self._loss_scale)}

    def set_state(self, state: Weights) -> None:
        self.optimizer.set_state(state)
        if self._scales_loss:
            self._ops.assign(self._loss_scale, self._create_scalar(state[_LOSS_SCALE_KEY].item()))
