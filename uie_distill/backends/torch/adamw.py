"""PyTorch's fused AdamW. All of its state is in tensors, so a step can be captured in a CUDA graph."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from uie_distill.backends.protocol import ADAM_BETAS, ADAM_EPSILON, TrainedParameter
from uie_distill.model.weights import Weights

_ALIGNMENT = 4  # elements; the fused kernels are vectorised only for aligned tensors


class _Group(NamedTuple):
    """The parameters that share a learning rate and a weight decay."""

    names: list[str]
    learning_rate: Tensor
    weight_decay: float


class AdamW:
    def __init__(self, parameters: Mapping[str, TrainedParameter]) -> None:
        self._parameters = {name: parameter.tensor.requires_grad_() for name, parameter in parameters.items()}
        device = next(iter(self._parameters.values())).device
        self._first_moments = {name: torch.zeros_like(tensor) for name, tensor in self._parameters.items()}
        self._second_moments = {name: torch.zeros_like(tensor) for name, tensor in self._parameters.items()}
        self._step_counts = {name: torch.zeros((), device=device) for name in parameters}

        # The gradients are views of one buffer, so that its norm, its sum over ranks and its reset are one call each.
        sizes = [-(-tensor.numel() // _ALIGNMENT) * _ALIGNMENT for tensor in self._parameters.values()]
        self._gradient_buffer = torch.zeros(sum(sizes), device=device)
        self._gradients = {
            name: part[: tensor.numel()].view_as(tensor)
            for (name, tensor), part in zip(self._parameters.items(), torch.split(self._gradient_buffer, sizes), strict=True)
        }

        names_by_settings = defaultdict(list)
        for name, parameter in parameters.items():
            names_by_settings[parameter.learning_rate_multiplier, parameter.weight_decay].append(name)
        self._multipliers = torch.tensor([float(multiplier) for multiplier, _ in names_by_settings], device=device)
        self._learning_rates = torch.zeros_like(self._multipliers)
        self._groups = [
            _Group(names, self._learning_rates[index], weight_decay)
            for index, ((_, weight_decay), names) in enumerate(names_by_settings.items())
        ]

    def accumulate_gradients(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, list(self._parameters.values()))
        torch._foreach_add_(list(self._gradients.values()), gradients)

    def all_reduce_gradients(self) -> None:
        torch.distributed.all_reduce(self._gradient_buffer)

    def compute_gradient_norm(self) -> Tensor:
        return self._gradient_buffer.square().sum().sqrt()

    def set_learning_rate(self, learning_rate: float) -> None:
        torch.mul(self._multipliers, learning_rate, out=self._learning_rates)

    def step(self, gradient_scale: Tensor, is_finite: Tensor | None) -> None:
        gradient_divisor = 1 / gradient_scale
        has_overflowed = None if is_finite is None else (~is_finite).float()
        for group in self._groups:
            adamw(
                params=[self._parameters[name].detach() for name in group.names],
                grads=[self._gradients[name] for name in group.names],
                exp_avgs=[self._first_moments[name] for name in group.names],
                exp_avg_sqs=[self._second_moments[name] for name in group.names],
                max_exp_avg_sqs=[],
                state_steps=[self._step_counts[name] for name in group.names],
                fused=True,
                grad_scale=gradient_divisor,
                found_inf=has_overflowed,
                amsgrad=False,
                beta1=ADAM_BETAS[0],
                beta2=ADAM_BETAS[1],
                lr=group.learning_rate,
                weight_decay=group.weight_decay,
                eps=ADAM_EPSILON,
                maximize=False,
            )
        self._gradient_buffer.zero_()

    def _get_tensors(self, name: str) -> dict[str, Tensor]:
        return {
            name: self._parameters[name].detach(),
            f"{name}/moment1": self._first_moments[name],
            f"{name}/moment2": self._second_moments[name],
        }

    def get_state(self) -> Weights:
        state: Weights = {}
        for name, step_count in self._step_counts.items():
            state |= {key: tensor.to("cpu", copy=True).numpy() for key, tensor in self._get_tensors(name).items()}
            for index, beta in enumerate(ADAM_BETAS, 1):
                state[f"{name}/beta{index}_pow_acc"] = np.full(1, beta ** (float(step_count) + 1), np.float32)
        return state

    def set_state(self, state: Weights) -> None:
        for name, step_count in self._step_counts.items():
            for key, tensor in self._get_tensors(name).items():
                tensor.copy_(torch.tensor(state[key]))
            # The power underflows after 87,000 steps, when the bias correction has long been 1.
            power = max(state[f"{name}/beta2_pow_acc"].item(), float(np.finfo(np.float32).tiny))
            step_count.fill_(round(math.log(power, ADAM_BETAS[1])) - 1)
