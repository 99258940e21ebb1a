"""A predictor's Esim4 with the sensor always open, and the no-event bias that makes the most of it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from spikeport.core.units import Size
from spikeport.models.devices import torch_threads
from spikeport.models.predictor.network import Predictor, likeliest
from spikeport.models.predictor.rollouts import WARM_UP
from spikeport.pipelines.attention.esim import overlap, polarise

BIASES = np.arange(-3, 1.01, 0.125)

_BATCH_PIXELS = 2**17


class Scores(NamedTuple):
    """Mean Esim4 for each bias that was tried, and of the last frame as the guess. NaN if no frame had a score."""

    esim4: np.ndarray
    copy_last: float


@torch.no_grad()
def score(
    predictor: Predictor,
    sequences: Iterable[Iterable[np.ndarray]],
    size: Size,
    biases: Sequence[float] | None = None,
    pixels: float = np.inf,
) -> Scores:
    """Score every sequence from its third frame on, or stop once the frames hold about `pixels`."""
    biases = [predictor.bias.item()] if biases is None else biases
    totals, counts = np.zeros((2, len(biases) + 1))
    # A thread pays only for a batch's worth of pixels of its own.
    with torch_threads(min(torch.get_num_threads(), max(size.pixels // _BATCH_PIXELS, 1))):
        for logits, last, truth in _predictions(predictor, iter(sequences), size):
            guesses = [*(likeliest(logits, bias).to(torch.int8).cpu().numpy() for bias in biases), last]
            wanted = polarise(truth)
            scores = np.stack([overlap(polarise(guess), wanted) for guess in guesses])
            totals += np.nansum(scores, 1)
            counts += np.isfinite(scores).sum(1)
            if (pixels := pixels - truth.size) <= 0:
                break
    means = np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
    return Scores(means[:-1], float(means[-1]))


def fit_bias(predictor: Predictor, sequences: Iterable[Iterable[np.ndarray]], size: Size, pixels: float) -> None:
    """Set the predictor's bias to the best of `BIASES`. It stays as it is if none scores above 0."""
    scores = np.nan_to_num(score(predictor, sequences, size, BIASES.tolist(), pixels).esim4)
    if scores.any():
        predictor.bias.data.fill_(BIASES[scores.argmax()])


def _predictions(
    predictor: Predictor, sequences: Iterator[Iterable[np.ndarray]], size: Size
) -> Iterator[tuple[torch.Tensor, np.ndarray, np.ndarray]]:
    """Batches of log odds, with the frames that came before them and the frames that they predict."""
    blank, weights = np.zeros(size.shape, np.int8), predictor.encoder.weights()
    while batch := list(itertools.islice(sequences, max(1, _BATCH_PIXELS // size.pixels))):
        state = None
        for time, (before, after) in enumerate(itertools.pairwise(itertools.zip_longest(*batch)), 1):
            last = np.stack([blank if frame is None else frame[0] for frame in before])
            logits, state, _ = predictor(torch.from_numpy(last).to(predictor.bias.device), state, None, weights)
            if time >= WARM_UP:
                going = [lane for lane, frame in enumerate(after) if frame is not None]
                yield logits[going], last[going], np.stack([after[lane][0] for lane in going])
