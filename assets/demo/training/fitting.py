"""The training loop that both parts share: Muon for hidden matrices, AdamW for the rest."""

import time
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix towards 1 by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices.mT if tall else matrices).bfloat16()
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x


class Muon:
    """Stacks matrices of one shape, because one launch a matrix would outlast the step itself."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        self.groups: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        for weight in weights:
            self.groups[weight.shape].append(weight)
        self.momenta = {shape: torch.zeros(()) for shape in self.groups}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for shape, weights in self.groups.items():
            gradients = torch.stack([w.grad for w in weights if w.grad is not None]).flatten(2)
            self.momenta[shape] = momentum = gradients + 0.95 * self.momenta[shape]
            update = orthogonalise(gradients + 0.95 * momentum).float().reshape(-1, *shape)
            scale = 0.2 * max(gradients.shape[1:]) ** 0.5
            torch._foreach_mul_(list(weights), 1 - 0.02 * rate)
            torch._foreach_add_(list(weights), update.unbind(), alpha=-rate * scale)


def fit(
    name: str,
    hidden: list[nn.Parameter],
    others: list[nn.Parameter],
    loss_at: Callable[[int, float], Tensor],
    seconds: float,
    rate: float,
) -> None:
    """Minimise loss_at(step, share of the time spent) until `seconds` have passed."""
    muon = Muon(hidden)
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
    start, step, recent = time.monotonic(), 0, []
    while (progress := (time.monotonic() - start) / seconds) < 1:
        loss = loss_at(step, progress)
        for weight in (*hidden, *others):
            weight.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_([*hidden, *others], 1.0)
        now = rate * min((step + 1) / 100, 1.0, (1 - progress) / 0.65)
        adam.param_groups[0]["lr"] = now
        adam.step()
        muon.step(now)
        step += 1
        if step <= 2:  # these are spent compiling
            start = time.monotonic()
        recent.append(loss.detach())
        if step % 500 == 0:
            print(f"{name}: step {step}, {progress:.0%}, loss {torch.stack(recent).mean():.5f}")
            recent.clear()
