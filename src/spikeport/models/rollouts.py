"""The predictor's loss, over clips in which the sensor is shut at times and the predictor feeds on its own output.

The batch is a set of lanes. Each runs through a clip, a few frames a step, and keeps its state from step to step. So
the predictor sees long histories, while gradients reach back only to the start of the step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikeport.models.fit import Step
from spikeport.models.predictor import Predictor, State, compute_dtype, likeliest

STEP_FRAMES = 8
CLIP_STEPS = 6
WARM_UP = 2
"""The frames at a sequence's start that are always sensed, and never scored."""

ENTROPY_WEIGHT = 10.0
SPIKE_WEIGHT = 0.01
_FEW = 30
"""Pixels added to both sides of the soft Esim4, so that nearly empty frames do not rule its gradient."""

Draw = Callable[[np.random.Generator, int], np.ndarray]
"""Gives a random run of ternary frames, of one size, and of the given length or shorter."""


class Clip(NamedTuple):
    frames: np.ndarray
    age: np.ndarray
    """Each frame's place in its sequence. Short sequences follow one another, and the state is reset at 0."""
    sensed: np.ndarray


def draw_clip(draw: Draw, rng: np.random.Generator, rollouts: float) -> Clip:
    """A clip in which, with the chance `rollouts`, the sensor is shut at times."""
    length = STEP_FRAMES * CLIP_STEPS + 1
    parts: list[np.ndarray] = []
    while missing := length - sum(map(len, parts)):
        parts.append(draw(rng, missing))
    age = np.concatenate([np.arange(len(part)) for part in parts])
    sensed = np.ones(length, bool) if rng.random() < 1 - rollouts else look_schedule(rng, length)
    return Clip(np.concatenate(parts), age, sensed | (age < WARM_UP))


def look_schedule(rng: np.random.Generator, length: int) -> np.ndarray:
    """Which frames are sensed: runs of one to three, between gaps of up to ten."""
    looks = rng.choice([1, 2, 3], length, p=[0.6, 0.3, 0.1])
    gaps = rng.integers(1, rng.integers(2, 11), length, endpoint=True)
    looks[0] += rng.integers(4)
    return np.repeat(np.arange(2 * length) % 2 == 0, np.stack([looks, gaps], 1).ravel())[:length]


class Rollouts(nn.Module):
    """A predictor with its lanes. Their state is part of the module, so a checkpoint holds it."""

    def __init__(
        self, predictor: Predictor, draw: Draw, shape: tuple[int, int], lanes: int, seed: int, rollouts: float
    ) -> None:
        super().__init__()
        self.predictor, self._draw, self._lanes, self._seed = predictor, draw, lanes, seed
        self._rollouts = rollouts
        # Not buffers, which data-parallel training would overwrite with those of its first process.
        carried = (torch.zeros(lanes, *shape), *predictor.rest(lanes, *shape))
        self.carried = nn.ParameterList(nn.Parameter(part, requires_grad=False) for part in carried)
        self._clips: dict[int, tuple[int, Clip]] = {}

    def _window(self, lane: int, step: int) -> Clip:
        """A lane's frames for this step, and one more. Lanes change their clips on different steps."""
        number, part = divmod(step + lane % CLIP_STEPS, CLIP_STEPS)
        if lane not in self._clips or self._clips[lane][0] != number:
            rng = np.random.default_rng([self._seed, lane, number, 1])
            self._clips[lane] = number, draw_clip(self._draw, rng, self._rollouts)
        return Clip(*(array[part * STEP_FRAMES : (part + 1) * STEP_FRAMES + 1] for array in self._clips[lane][1]))

    def loss(self, step: Step) -> Tensor:
        lanes = step.share(np.arange(self._lanes))
        windows = zip(*(self._window(int(lane), step.number) for lane in lanes), strict=True)
        frames, age, sensed = (torch.from_numpy(np.stack(arrays, 1)).to(step.device) for arrays in windows)
        # Asked once, since each question to a GPU waits for all its work.
        restarts = (age == 0).any(1).tolist()
        dtype, mine = compute_dtype(step.device), torch.from_numpy(lanes).to(step.device)
        guess, *parts = (part[mine].to(dtype) for part in self.carried)
        state: State = tuple(parts)
        frames, weights, bias = frames.to(dtype), self.predictor.encoder.weights(), self.predictor.bias.item()
        weights = [weight.to(dtype) for weight in weights]
        logits, guesses, activity = [], [], frames.new_zeros(())
        for time in range(STEP_FRAMES):
            if restarts[time]:
                state = tuple(part * (age[time] > 0).to(dtype).view(-1, 1, 1, 1) for part in state)
            given = guess.lerp(frames[time], sensed[time].to(dtype).view(-1, 1, 1))
            odds, state, layers = self.predictor(given, state, sensed[time], weights)
            guess = likeliest(odds, bias)
            logits.append(odds)
            guesses.append(guess)
            if weights and time == STEP_FRAMES - 1:
                activity = sum((layer.mean() for layer in layers), activity)
        for kept, part in zip(self.carried, (guess, *state), strict=True):
            kept[mine] = part.detach().float()
        scored = (age[1:] >= WARM_UP).float()
        losses = _frame_losses(torch.stack(logits), torch.stack(guesses), frames[1:], self.predictor.bias)
        return (losses * scored).mean() + SPIKE_WEIGHT * activity


def _frame_losses(logits: Tensor, guesses: Tensor, truth: Tensor, bias: Tensor) -> Tensor:
    """Each frame's cross entropy, plus its shortfall in Esim4. Only the second moves the bias."""
    logits = functional.hardtanh(logits, -60, 60)
    wanted = torch.stack([truth, -truth], -3).relu_()
    on, off = logits.exp().unbind(-3)
    entropy = (on + off).log1p().sum((-2, -1)).float() - (logits * wanted).sum((-3, -2, -1))
    # The score is that of the hard guess, and its gradient goes to the chances that the guess was cut from.
    on, off = (logits - bias.expand(logits.shape[-1]).to(logits.dtype).contiguous()).sigmoid().unbind(-3)
    soft = on - off
    esim4 = soft_esim4(soft - soft.detach() + guesses, truth)
    return ENTROPY_WEIGHT * entropy / truth[0, 0].numel() + 1 - esim4


def soft_esim4(guess: Tensor, truth: Tensor) -> Tensor:
    """Esim4 of frames (..., H, W), with a ramp in place of the guess's threshold. Two empty frames score 1."""
    wanted = functional.softshrink(_window_sums(truth), 4).sign_()
    ruling = functional.hardtanh(functional.softshrink(_window_sums(guess), 2.5), -4, 4)
    both, guessed = ((ruling * wanted).relu_().sum((-2, -1)).float() / 4, ruling.abs().sum((-2, -1)).float() / 4)
    return (both + _FEW) / (guessed + wanted.abs().sum((-2, -1)) - both + _FEW)


def _window_sums(frames: Tensor) -> Tensor:
    rows, columns = (frames.new_ones(n, n).tril_(1).triu_(-2) for n in frames.shape[-2:])
    return rows.expand(*frames.shape[:-2], -1, -1) @ (frames @ columns.T)
