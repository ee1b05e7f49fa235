"""The optimizers. Each group has a `factor`, which multiplies its learning rate."""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from ..config.schema import TrainConfig

MUON_MOMENTUM = 0.8
NEWTON_SCHULZ_STEPS = 3
ADAM_UPDATE_SIZE = 0.2  # the usual root mean square of its updates, at a rate of 1


def make_optimizer(
    network: nn.Module, config: TrainConfig, head: Collection[str] = ()
) -> torch.optim.Optimizer:
    """The parameters named in `head` have their rate multiplied by `head_lr_factor`."""
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    hidden = _hidden_convolutions(network) - {*head} if config.optimizer == "muon" else set()
    others = [p for name, p in trained.items() if name not in head and name not in hidden]
    groups: list[dict[str, Any]] = [{"params": others, "factor": 1.0}]
    if of_head := [p for name, p in trained.items() if name in head]:
        groups.append({"params": of_head, "factor": config.head_lr_factor})
    if config.optimizer == "sgd":
        return torch.optim.SGD(
            groups, config.lr, config.momentum, 0, config.weight_decay, config.nesterov
        )
    if config.optimizer == "muon":
        weights = [p for name, p in trained.items() if name in hidden]
        dtype = torch.bfloat16 if config.precision == "bf16" else torch.float32
        groups.append({"params": weights, "factor": 1.0, "muon_dtype": dtype})
    adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}[config.optimizer]
    # On a CPU, Adam that is not fused takes a tenth of a small network's step.
    fused = all(map(_suits_fused_adam, trained.values())) or None
    betas = (config.betas[0], config.betas[1])
    return adam(groups, config.lr, betas, weight_decay=config.weight_decay, fused=fused)


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the last group, and AdamW for the others.

    After "Muon: An optimizer for hidden layers in neural networks" (Jordan et al., 2024), with
    updates of Adam's size as in "Muon is Scalable for LLM Training" (Liu et al., 2025).
    PyTorch's own Muon takes no convolutions, and always computes in bfloat16.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[-1]
        for weight in group["params"]:
            if (gradient := weight.grad) is None:
                continue
            weight.grad = None  # so that AdamW leaves it alone
            if not (state := self.state[weight]):
                # Adam expects a step in every state that it loads.
                state |= {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
            momentum = state["momentum"].mul_(MUON_MOMENTUM).add_(gradient)
            ahead = gradient.add(momentum, alpha=MUON_MOMENTUM).movedim(1, 3)  # Nesterov's form
            update = orthogonalise(ahead.flatten(1), group["muon_dtype"])
            rate = group["lr"] * ADAM_UPDATE_SIZE * math.sqrt(max(update.shape))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(ahead.shape).movedim(3, 1), alpha=rate)
        super().step()


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Move every singular value towards 1, by the quintic Newton-Schulz iteration of that paper."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T, dtype).T
    x = (matrix / matrix.norm().clamp(min=1e-12)).to(dtype)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _hidden_convolutions(network: nn.Module) -> set[str]:
    """Their weights' names. The first convolution reads pixels, and a 1x1 may score the classes."""
    layers = [(n, m) for n, m in network.named_modules() if isinstance(m, nn.Conv2d)][1:]
    return {f"{n}.weight" for n, m in layers if m.groups == 1 and m.kernel_size != (1, 1)}


def _suits_fused_adam(weight: Tensor) -> bool:
    is_dense = weight.is_contiguous() or weight.is_contiguous(memory_format=torch.channels_last)
    return weight.is_cpu and weight.dtype == torch.float32 and is_dense
