"""The two stages of training: a warm start on spike counts, and then through time with the chip in the loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikeport.core import progress
from spikeport.core.spikes import Spikes
from spikeport.core.units import Size
from spikeport.hw.target import Target
from spikeport.models.fit import Plan, Trainer, TrainingStep
from spikeport.models.predictor.muon import Muon
from spikeport.models.spiking.lessons import Lessons
from spikeport.models.spiking.model import classifier_net
from spikeport.models.spiking.on_chip import add_counts, distinct, run_chunks
from spikeport.models.spiking.rates import Activity, RateNetwork, as_tensor

LONG_STEP, MOST_STEPS = 16, 16
"""The ticks of a step through which the gradients go, with the chip in the loop, and the most steps in a chunk."""
WARM_STEP = (16, 48)
"""The range of a step's ticks in the warm start."""
WARM_PLACES = 1000
"""The warm start sees as many steps of a chunk as give the first layer this many positions, and at least one."""
SILENT_SLOPE = 0.25
"""The share of its gradient that an output neuron gets in a step in which it does not fire."""
SPIKES_SHARPER, NO_OUTPUT = 3, 2.0
"""Spikes differ less than their input does, so their logits are this much steeper. The logit of no output is fixed."""
MARGIN = 0.08
"""The warm start wants this chance for no output, whose logit is 0, so that the wrong classes get a negative input."""
WARM_SMOOTHING, SMOOTHING = 0.02, 0.05
WEIGHT_DECAY = 0.02
VALIDATIONS = 4
SPIKE_PRICE, CORE_PRICE = 0.005, 0.004


Teach = Callable[[TrainingStep, int], Lessons]
"""This process's part of a step's batch, cut to so many ticks."""


def long_steps(ticks: int) -> int:
    return min(max(round(ticks / LONG_STEP), 1), MOST_STEPS)


class Learner(nn.Module):
    """The best weights on validation are buffers, so that a checkpoint holds them too."""

    best: Tensor
    best_gains: Tensor
    mark: Tensor

    def __init__(self, network: RateNetwork, target: Target[Any], size: Size, length: int, price: float) -> None:
        super().__init__()
        self.network, self._target, self._size, self._length, self._price = network, target, size, length, price
        self.register_buffer("best", nn.utils.parameters_to_vector(network.parameters()).detach().clone())
        self.register_buffer("best_gains", network.gains.clone())
        self.register_buffer("mark", torch.tensor(-1.0))

    def warm_up(self, trainer: Trainer, teach: Teach, plan: Plan) -> list[float]:
        places = max(self._size.pixels // self.network.wirings[0].stride ** 2, 1)

        def loss(step: TrainingStep) -> Tensor:
            ticks = min(round(math.exp(step.rng.uniform(*np.log(WARM_STEP)))), self._length)
            steps = max(min(WARM_PLACES // places, self._length // ticks), 1)
            chunks, wanted = teach(step, steps * ticks)
            activity = self.network(self._counted(chunks, steps), ticks)
            scores, wanted = activity.drive.sum(1), (1 - MARGIN) * wanted
            wanted[:, -1] += MARGIN
            found = self._loss(activity, self.network.logits(activity, scores, 0), wanted, WARM_SMOOTHING)
            self.network.regulate(activity, scores, ticks, 0.05, self._price)
            return found

        return self._fit(trainer, "rates", loss, plan)

    def fit_on_chip(self, trainer: Trainer, teach: Teach, validation: Lessons, plan: Plan) -> list[float]:
        """Ends with the weights that did best on the chip, on `validation`."""
        every, names = math.ceil(plan.steps / VALIDATIONS), [wiring.name for wiring in self.network.wirings]

        def loss(step: TrainingStep) -> Tensor:
            if step.number % every == 0:
                self._validate(validation, f"step {step.number} of {plan.steps}")
            chunks, wanted = teach(step, self._length)
            rested, steps = step.rng.random(len(chunks)) < 0.5, long_steps(self._length)
            counts = self._run(chunks, rested.tolist(), names, steps)
            *hidden, output = (as_tensor(each, step.device) for each in counts)
            ticks = self._length / steps
            activity = self.network(self._counted(chunks, steps), ticks, hidden)
            fired, drive = output.reshape(len(chunks), steps, -1), activity.drive
            slope = torch.where(fired > 0, 1, SILENT_SLOPE)
            scores = (fired + slope * (drive - drive.detach())).sum(1)
            found = self._loss(
                activity, self.network.logits(activity, SPIKES_SHARPER * scores, NO_OUTPUT), wanted, SMOOTHING
            )
            self.network.regulate(activity, scores, ticks, 0.03, self._price)
            return found

        losses = self._fit(trainer, "spikes", loss, plan)
        self._validate(validation, f"step {plan.steps} of {plan.steps}")
        nn.utils.vector_to_parameters(self.best.clone(), self.network.parameters())
        self.network.gains = self.best_gains.clone()
        return losses

    def scores(self, chunks: Sequence[Spikes]) -> np.ndarray:
        """The chip's counts (chunks, classes). Every other chunk meets the state that the one before it left."""
        rested = [number % 2 == 0 for number in range(len(chunks))]
        return self._run(chunks, rested, [self.network.wirings[-1].name], 1)[0][:, 0, 0, 0]

    def spikes(self, chunks: Sequence[Spikes]) -> list[np.ndarray]:
        """Each layer's spikes on the chip, by channel."""
        names = [wiring.name for wiring in self.network.wirings]
        return [each.sum((0, 1, 2, 3)) for each in self._run(chunks, [False] * len(chunks), names, 1)]

    def _run(self, chunks: Sequence[Spikes], rested: Sequence[bool], names: list[str], steps: int) -> list[np.ndarray]:
        net = classifier_net(self.network.layers(), self._size, self._target.name)
        return run_chunks(self._target, net, chunks, rested, names, steps)

    def _fit(self, trainer: Trainer, name: str, loss: Callable[[TrainingStep], Tensor], plan: Plan) -> list[float]:
        plan = replace(plan, small=True)
        return trainer.fit(name, self, loss, plan, optimiser=lambda: Muon(self, plan.learning_rate, WEIGHT_DECAY))

    def _validate(self, validation: Lessons, when: str) -> None:
        """Of weights that do as well, the later ones are kept. With no validation data, that is the last."""
        right = 0.0
        if validation.chunks:
            scores = self.scores(validation.chunks)
            answers = np.where(scores.any(1), scores.argmax(1), scores.shape[1])
            right = float(np.mean(answers == validation.wanted.argmax(1)))
            progress.say(f"{when}: on the chip, {right:.3f} of the validation chunks are right")
        if self.mark.new_tensor(right) >= self.mark:
            self.mark.fill_(right)
            self.best.copy_(nn.utils.parameters_to_vector(self.network.parameters()).detach())
            self.best_gains.copy_(self.network.gains)

    def _counted(self, chunks: Sequence[Spikes], steps: int) -> Tensor:
        counts = np.zeros((len(chunks), steps, *self._size.shape, chunks[0].shape[0]), np.float32)
        for chunk, room in zip(chunks, counts, strict=True):
            add_counts(chunk if self._target.event_driven else distinct(chunk), room)
        return torch.from_numpy(counts).to(self.best.device)

    def _loss(self, activity: Activity, logits: Tensor, wanted: np.ndarray, smoothing: float) -> Tensor:
        """The price of spikes is on their synaptic operations. That of cores is on the neurons of each channel.

        A channel's price grows as the root of its spikes, so it pays to silence a quiet one, which can then be dropped.
        """
        wrong = functional.cross_entropy(logits, logits.new_tensor(wanted), label_smoothing=smoothing)
        spikes, neurons = activity.spikes, [each[0, 0].numel() for each in activity.hidden]
        synops = sum(each.sum() * fan_out for each, fan_out in zip(spikes, self.network.fan_outs, strict=True))
        used = sum(n * (each / (each.mean() + 1) + 1e-3).sqrt().sum() for each, n in zip(spikes, neurons, strict=True))
        share = used / sum(n * len(each) for each, n in zip(spikes, neurons, strict=True))
        return wrong + self._price * (SPIKE_PRICE * torch.log1p(torch.as_tensor(synops)) + CORE_PRICE * share)
