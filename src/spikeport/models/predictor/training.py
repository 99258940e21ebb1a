"""Training a predictor: its weights, and then its bias."""

import itertools
from functools import partial

import numpy as np

from spikeport.models.fit import Plan, Trainer
from spikeport.models.predictor.muon import Muon
from spikeport.models.predictor.network import MULTIPLE, Predictor
from spikeport.models.predictor.rollouts import Rollouts
from spikeport.models.predictor.scores import fit_bias, score
from spikeport.models.predictor.sequences import CROP, Sequences

STEPS = 8000
FEWEST_STEPS = 500
WEIGHT_DECAY = 0.1

_PROGRESS_PIXELS = 2**21
_BIAS_PIXELS = 2**25


def default_steps(sequences: Sequences) -> int:
    """A step for each window's worth of frames, within bounds, so that little data is not learned by heart."""
    windows = sequences.frames * max(sequences.size.pixels / CROP**2, 1)
    return int(np.clip(windows, FEWEST_STEPS, STEPS))


def fit_predictor(
    trainer: Trainer,
    predictor: Predictor,
    sequences: Sequences,
    split: str,
    steps: int,
    batch: int,
    rate: float,
    rollouts: float,
) -> None:
    """Train in place, and fit the bias on `split`."""

    def validate() -> dict[str, float]:
        few = itertools.islice(sequences.whole(split), 8)
        return {f"{split} Esim4": float(score(predictor, few, sequences.size, pixels=_PROGRESS_PIXELS).esim4[0])}

    if steps:
        lanes = Rollouts(predictor, sequences.draw, sequences.window, batch, trainer.seed, rollouts)
        # torch's bfloat16 convolutions can give wrong gradients on maps that are smaller than their kernel.
        plan = Plan(steps, rate, warmup=0.03, clip=1.0, autocast=min(sequences.window) >= 3 * MULTIPLE, small=True)
        optimiser = partial(Muon, lanes, rate, WEIGHT_DECAY)
        trainer.fit("predictor", lanes, lanes.loss, plan, prepare=lanes.windows, optimiser=optimiser, validate=validate)
    fit_bias(predictor.to(trainer.device), sequences.whole(split), sequences.size, _BIAS_PIXELS)
