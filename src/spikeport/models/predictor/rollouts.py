"""The predictor's loss, over clips in which the sensor is shut at times and the predictor feeds on its own output.

The batch is a set of lanes. Each runs through a clip, a few frames a step, and keeps its state from step to step. So
the predictor sees long histories, while gradients reach back only to the start of the step.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spikeport.events.frames import last_part
from spikeport.models.fit import TrainingStep
from spikeport.models.predictor.loss import frames_loss
from spikeport.models.predictor.network import Predictor, State, compute_dtype, likeliest
from spikeport.models.sharing import lone_threads, summed_losses
from spikeport.pipelines.attention.looks import encoder_frames
from spikeport.pipelines.attention.options import WARM_UP

STEP_FRAMES = 8
CLIP_STEPS = 6

SPIKE_WEIGHT = 0.01
SHORT_LOOKS = 0.75
"""Of the clips with a gate, the share that have short looks. The others have whole frames."""
LOWEST_BIAS = -1.5
"""The soft Esim4 cannot see stray pixels. With no floor, the bias can chase the logits down until noise is foreseen."""
_WORK_A_THREAD = 8 * 64**2 * 64**2
"""Lanes, times pixels, times the width squared. With less, threads would spend a third more time in all."""

Draw = Callable[[np.random.Generator, int], np.ndarray]
"""Gives a random run of timed frames, of one size, and of the given length or shorter."""


class TrainingClip(NamedTuple):
    frames: np.ndarray
    age: np.ndarray
    """Each frame's place in its sequence. Short sequences follow one another, and the state is reset at 0."""
    sensed: np.ndarray
    """The share of each frame, at its end, for which the link is open."""
    inputs: np.ndarray
    """The encoder's frames, with a blank in the place of a prediction."""


def draw_clip(draw: Draw, rng: np.random.Generator, rollouts: float) -> TrainingClip:
    """A clip in which, with the chance `rollouts`, the sensor is shut at times."""
    length = STEP_FRAMES * CLIP_STEPS + 1
    parts: list[np.ndarray] = []
    while missing := length - sum(map(len, parts)):
        parts.append(draw(rng, missing))
    age = np.concatenate([np.arange(len(part)) for part in parts])
    if rng.random() < 1 - rollouts:
        sensed = np.ones(length)
    elif rng.random() < SHORT_LOOKS:
        sensed = short_looks(rng, length)
    else:
        sensed = (look_schedule(rng, length) | (age < WARM_UP)).astype(float)
    frames = np.concatenate(parts)
    blank = np.zeros_like(frames[0, 0])
    inputs = np.stack(
        [encoder_frames(last_part(frame, share), share, blank) for frame, share in zip(frames, sensed, strict=True)]
    )
    return TrainingClip(frames[:, 0], age, sensed, inputs)


def short_looks(rng: np.random.Generator, length: int) -> np.ndarray:
    """The share of each frame that is sensed: mostly about a quarter, and at times in only every second or third."""
    share = np.clip(0.22 * np.exp(rng.normal(0, 0.65)), 0.04, 0.9)
    return share * (np.arange(length) % rng.choice([1, 2, 3], p=[0.85, 0.1, 0.05]) == 0)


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
        self._clips: dict[int, tuple[int, TrainingClip]] = {}
        self._threads, self._pool = torch.get_num_threads(), lone_threads(lanes)

    def _window(self, lane: int, step: int) -> TrainingClip:
        """A lane's frames for this step, and one more. Lanes change their clips on different steps."""
        number, part = divmod(step + lane % CLIP_STEPS, CLIP_STEPS)
        if lane not in self._clips or self._clips[lane][0] != number:
            rng = np.random.default_rng([self._seed, lane, number, 1])
            self._clips[lane] = number, draw_clip(self._draw, rng, self._rollouts)
        return TrainingClip(
            *(array[part * STEP_FRAMES : (part + 1) * STEP_FRAMES + 1] for array in self._clips[lane][1])
        )

    def windows(self, step: TrainingStep) -> list[TrainingClip]:
        return [self._window(int(lane), step.number) for lane in step.share(np.arange(self._lanes))]

    def loss(self, step: TrainingStep) -> Tensor:
        lanes, windows = step.share(np.arange(self._lanes)), step.data or self.windows(step)
        self.predictor.bias.data.clamp_(min=LOWEST_BIAS)
        work = len(lanes) * windows[0].frames[0].size * self.predictor.config.width**2
        threads = min(self._threads, len(lanes), work // _WORK_A_THREAD)
        if threads < 2 or step.device.type != "cpu":
            return self._loss(lanes, windows, 1)
        parts = [(lanes[first::threads], windows[first::threads]) for first in range(threads)]
        losses = [partial(self._loss, *part, len(part[0]) / len(lanes)) for part in parts]
        return summed_losses(self._pool, self.predictor, losses)

    def _loss(self, lanes: np.ndarray, windows: list[TrainingClip], weight: float) -> Tensor:
        """The mean over some lanes, times `weight`."""
        device, columns = self.predictor.bias.device, zip(*windows, strict=True)
        frames, age, sensed, inputs = (torch.from_numpy(np.stack(arrays, 1)).to(device) for arrays in columns)
        dtype, mine = compute_dtype(device), torch.from_numpy(lanes).to(device)
        guess, *parts = (part[mine].to(dtype) for part in self.carried)
        state: State = tuple(parts)
        inputs, weights, bias = inputs.to(dtype), self.predictor.encoder.weights(), self.predictor.bias.item()
        weights = [kernel.to(dtype) for kernel in weights]
        # Asked once, since each question to a GPU waits for all its work.
        going, restarts = (age > 0).to(dtype)[..., None, None, None], (age == 0).any(1).tolist()
        kept = [going[time] if restarts[time] else None for time in range(STEP_FRAMES)]
        logits, guesses = [], []
        for given, share, keep in zip(inputs, sensed, kept, strict=False):
            if keep is not None:
                state, guess = tuple(part * keep for part in state), guess * keep[:, 0]
            given[:, 0] += guess * (share == 0).view(-1, 1, 1)
            odds, state, layers = self.predictor(given, state, share, weights)
            logits.append(odds)
            guesses.append(guess := likeliest(odds, bias))
        for carried, part in zip(self.carried, (guess, *state), strict=True):
            carried[mine] = part.detach().float()
        # Only the spiking encoder has weights of this kind. The baseline has no spikes to pay for.
        activity = sum(layer.mean() for layer in layers) if weights else 0
        shares = (age[1:] >= WARM_UP) / age[1:].numel()
        loss = frames_loss(torch.stack(logits), torch.stack(guesses), frames[1:], self.predictor.bias, shares)
        return weight * (loss + SPIKE_WEIGHT * activity)
