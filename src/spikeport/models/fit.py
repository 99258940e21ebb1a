"""The one training loop: schedule, precision, checkpoints, resuming and data parallelism.

    with training(output, settings, seed=0, resume=False) as trainer:
        network = Network()

        def loss(step):
            chosen = step.share(step.rng.choice(len(samples), 8))
            return cross_entropy(network(samples[chosen].to(step.device)), labels[chosen].to(step.device))

        trainer.fit("network", network, loss, Plan(steps=1000))
        trainer.save("classifier", config, {"network": network}, metrics)

A step depends only on its number, the seed and the weights, so a resumed run ends where an unbroken one does.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from spikeport.core import progress
from spikeport.core.errors import InputError, SpikeportError, warn
from spikeport.core.files import PathLike
from spikeport.core.record import Record
from spikeport.models.checkpoint import Checkpoints
from spikeport.models.devices import Place, joining, torch_threads
from spikeport.models.sharing import lone_threads
from spikeport.models.store import save_model

S = TypeVar("S", list, np.ndarray, Tensor)

CHECKPOINT_SECONDS = 5.0
CHECKPOINT_WRITES = 50
"""The time between checkpoints is at least that many seconds, and this many times as long as one takes to write."""


@dataclass(frozen=True)
class Plan:
    """The rate climbs for the share `warmup` of the steps, then falls along a cosine to `floor` times its peak."""

    steps: int
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    warmup: float = 0.1
    floor: float = 0.0
    clip: float | None = None
    """The largest norm of the gradient."""
    reports: int = 10
    autocast: bool = True
    """Whether the loss may run in bfloat16."""
    uses_all: bool = False
    """Whether every step uses every parameter, which spares torchrun's processes a search."""
    small: bool = False
    """Whether its operations are too small for torch to share out among threads.

    Its bfloat16 convolutions would also spin at a barrier for every image, whenever other work holds a core.
    """

    def scale(self, step: int) -> float:
        climb = int(self.warmup * self.steps)
        if step < climb:
            return (step + 1) / climb
        return self.floor + (1 - self.floor) * (1 + math.cos(math.pi * (step - climb) / (self.steps - climb))) / 2


class TrainingStep:
    """What a loss is given. `rng` is the same in every process: draw the whole batch from it, then take a `share`."""

    def __init__(self, number: int, steps: int, seed: int, place: Place) -> None:
        self.number = number
        self.done = number / steps
        self.rng = np.random.default_rng([seed, number])
        self.torch_seed = int(self.rng.integers(2**62)) + place.rank
        self.device = place.device
        self.weight = 1.0
        self.data: Any = None
        """What the run's `prepare` gave for it."""
        self._place = place

    def share(self, batch: S) -> S:
        """This process's part of a batch. The loss should be the mean over that part."""
        rank, processes = self._place.rank, self._place.processes
        if len(batch) < processes:
            raise InputError(f"a batch of {len(batch)} is too small for {processes} processes; give a larger --batch")
        part = batch[rank::processes]
        self.weight = len(part) * processes / len(batch)
        return part


class _Objective(nn.Module):
    """Makes a loss the forward pass, which is what DistributedDataParallel watches."""

    def __init__(self, module: nn.Module, loss: Callable[[TrainingStep], Tensor]) -> None:
        super().__init__()
        self.module, self.loss = module, loss

    def forward(self, step: TrainingStep) -> Tensor:
        return self.loss(step).float() * step.weight


class Trainer:
    """One run, which may fit several networks in turn. Get one from `training`."""

    def __init__(self, output: Path | None, checkpoints: Checkpoints | None, seed: int, resume: bool, place: Place):
        self.seed, self.place, self.device = seed, place, place.device
        self._output, self._checkpoints, self._resume = output, checkpoints, resume

    def fit(
        self,
        name: str,
        module: nn.Module,
        loss: Callable[[TrainingStep], Tensor],
        plan: Plan,
        *,
        prepare: Callable[[TrainingStep], Any] | None = None,
        optimiser: Callable[[], torch.optim.Optimizer] | None = None,
        validate: Callable[[], Mapping[str, float]] | None = None,
    ) -> list[float]:
        """Train `module` in place, and return each step's loss. It ends on `device`, in evaluation mode.

        `prepare` makes a step's `data`, which must not depend on the weights. Given a thread, it works a step ahead.
        `optimiser` builds one in place of AdamW; the schedule scales each group's own rate. `validate` gives figures
        for the progress lines, and runs in evaluation mode without gradients.
        """
        module.to(self.device).train()
        steering = optimiser() if optimiser else adamw(module, plan)
        peaks = [group["lr"] for group in steering.param_groups]
        losses, saved = self._start(name, module, steering)
        objective: nn.Module = _Objective(module, loss)
        if self.place.processes > 1:
            objective = nn.parallel.DistributedDataParallel(objective, find_unused_parameters=not plan.uses_all)
        due, every = time.monotonic() + CHECKPOINT_SECONDS, math.ceil(plan.steps / max(plan.reports, 1))
        steps = (TrainingStep(number, plan.steps, self.seed, self.place) for number in range(len(losses), plan.steps))
        with progress.task(f"training the {name}", plan.steps) as advance, ExitStack() as stack:
            ahead = prepare is not None and torch.get_num_threads() > 1
            stack.enter_context(torch_threads(1 if plan.small else torch.get_num_threads()))
            advance(len(losses))
            for step in stack.enter_context(closing(_prepared(steps, prepare, ahead))):
                for group, peak in zip(steering.param_groups, peaks, strict=True):
                    group["lr"] = peak * plan.scale(len(losses))
                losses.append(self._step(step, objective, steering, plan))
                last = len(losses) == plan.steps
                now = time.monotonic()
                if self._checkpoints and self.place.rank == 0 and len(losses) > saved and (last or now >= due):
                    self._checkpoints.save(name, module, steering, losses)
                    due = now + max(CHECKPOINT_SECONDS, CHECKPOINT_WRITES * (time.monotonic() - now))
                if plan.reports and self.place.rank == 0 and (last or len(losses) % every == 0):
                    with torch.no_grad():
                        module.eval()
                        figures = {"loss": float(np.mean(losses[-every:])), **(validate() if validate else {})}
                        module.train()
                    said = ", ".join(f"{key} {value:.4g}" for key, value in figures.items())
                    progress.say(f"{name}: step {len(losses)} of {plan.steps}, {said}")
                advance(1)
        module.eval()
        return losses

    def save(self, kind: str, config: Record, modules: Mapping[str, nn.Module], metrics: Mapping[str, Any]) -> None:
        """Write the model to the run's output, once for all processes, and drop the checkpoints."""
        if self.place.rank == 0 and self._output and self._checkpoints:
            save_model(self._output, kind, config, modules, metrics)
            self.clear()

    def clear(self) -> None:
        """Drop the checkpoints, once the result is safe."""
        if self._checkpoints:
            self._checkpoints.clear()

    def _start(self, name: str, module: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[list[float], int]:
        """The losses so far, and the steps that the checkpoint holds."""
        if not (self._checkpoints and self._checkpoints.path(name).exists()):
            return [], 0
        if self._resume:
            losses = self._checkpoints.load(name, module, optimiser)
            progress.say(f"{name}: resuming after step {len(losses)}")
            return losses, len(losses)
        saved = len(self._checkpoints.losses(name))
        warn(f"{self._checkpoints.path(name)} holds {saved} steps of this same run; --resume would skip them")
        return [], saved

    def _step(self, step: TrainingStep, objective: nn.Module, optimiser: torch.optim.Optimizer, plan: Plan) -> float:
        _seed_torch(step.torch_seed, self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=plan.autocast and self.place.bfloat16):
            loss = objective(step)
        optimiser.zero_grad()
        loss.backward()
        mean = loss.detach() / self.place.processes
        if self.place.processes > 1:
            dist.all_reduce(mean)
        if not math.isfinite(value := float(mean)):
            raise SpikeportError(f"training diverged at step {step.number + 1}; give a lower learning rate")
        if plan.clip is not None:
            nn.utils.clip_grad_norm_(objective.parameters(), plan.clip, foreach=True)
        optimiser.step()
        return value


def _prepared(
    steps: Iterator[TrainingStep], prepare: Callable[[TrainingStep], Any] | None, ahead: bool
) -> Generator[TrainingStep, None, None]:
    def filled(step: TrainingStep) -> TrainingStep:
        step.data = prepare and prepare(step)
        return step

    if not ahead:
        yield from map(filled, steps)
        return
    with lone_threads(1) as pool:
        begun = (pool.submit(copy_context().run, filled, step) for step in steps)
        for coming, _ in pairwise(chain(begun, [None])):
            assert coming is not None
            yield coming.result()


def adamw(module: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    """AdamW that decays only matrices and kernels."""
    learned = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in learned if parameter.ndim > 1], "weight_decay": plan.weight_decay},
        {"params": [parameter for parameter in learned if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, plan.learning_rate, foreach=True)


@contextmanager
def training(
    output: PathLike | None,
    settings: Mapping[str, Any],
    *,
    seed: int = 0,
    resume: bool = False,
    device: str | None = None,
    precision: str = "auto",
) -> Iterator[Trainer]:
    """Seed torch, cap its threads and join torchrun's processes, for the length of the block. Build networks inside it.

    `settings` is all that decides the result, as JSON values: a run resumes only from checkpoints with the same.
    With no `output`, nothing is written.
    """
    if not 0 <= seed < 2**63:
        raise InputError(f"--seed {seed} is out of range; give a number from 0 to 2^63 - 1")
    path = None if output is None else Path(output)
    checkpoints = None if path is None else Checkpoints(path, {**settings, "seed": seed})
    if checkpoints and resume:
        checkpoints.check_resumable()
    with joining(device, precision) as place, ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[place.device] if place.device.type == "cuda" else []))
        if place.rank:
            stack.enter_context(progress.reporting(progress.Reporter()))
        _seed_torch(seed, place.device)
        yield Trainer(path, checkpoints, seed, resume, place)


def _seed_torch(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
