"""Sharing a training step among threads in large parts.

These models' operations take microseconds. torch's own threads would share out each of them, and then either sleep,
which makes two threads slower than one, or spin, which burns CPU time whenever other work holds a core.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn


def lone_threads(count: int) -> ThreadPoolExecutor:
    """A pool in each of whose threads torch keeps to that thread."""
    return ThreadPoolExecutor(count, initializer=_keep_to_one)


def _keep_to_one() -> None:
    # The first call settles this thread's own count, which a later one would otherwise take from the main thread.
    torch.get_num_threads()
    torch.set_num_threads(1)


def summed_losses(pool: ThreadPoolExecutor, module: nn.Module, parts: Sequence[Callable[[], Tensor]]) -> Tensor:
    """The sum of some losses of a module on a CPU. A thread finds each, and at once its gradients too."""
    learned = [parameter for parameter in module.parameters() if parameter.requires_grad]
    empty = torch.empty(0, 0)
    bfloat16 = (empty @ empty).dtype == torch.bfloat16

    def solve(part: Callable[[], Tensor]) -> tuple[Tensor, ...]:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = part()
        return loss.detach(), *torch.autograd.grad(loss, learned, materialize_grads=True)

    loss, *gradients = (sum(each[1:], each[0]) for each in zip(*pool.map(solve, parts), strict=True))
    return _Solved.apply(loss, gradients, *learned)


class _Solved(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(context: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * factor for gradient in context.gradients)
