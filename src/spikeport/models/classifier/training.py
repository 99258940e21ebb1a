"""Training the classifier: encode the recordings once on `fast`, then fit I3D to augmented chunks of the frames."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spikeport.core import progress
from spikeport.core.errors import LimitError
from spikeport.core.files import existing_parent
from spikeport.core.record import Record
from spikeport.core.threads import parallel_map
from spikeport.events.datasets.dataset import Dataset
from spikeport.events.recording import Recording
from spikeport.hw.spike_tbr import Encoder, neuron_layers
from spikeport.models.classifier import KIND, Classifier, ClassifierConfig
from spikeport.models.classifier.data import CHUNK_FRAMES, chunk_frames, digest, task_for
from spikeport.models.classifier.frame_cache import CachedClip, FrameCache
from spikeport.models.classifier.i3d import Architecture
from spikeport.models.classifier.learner import Learner
from spikeport.models.classifier.samples import Samples
from spikeport.models.devices import torch_threads
from spikeport.models.fit import Plan, Trainer, TrainingStep, training
from spikeport.models.predictor.muon import Muon
from spikeport.pipelines.confidence import Calibration, calibrate
from spikeport.pipelines.recognition.encode import frame_maker
from spikeport.pipelines.recognition.labeller import MAX_CHUNK_VALUES, network_input, pooled_shape
from spikeport.pipelines.recognition.spec import Task
from spikeport.pipelines.recognition.wake_fit import fit_wake
from spikeport.pipelines.result import Mean

DEFAULT_EPOCHS = 60
FEWEST_DEFAULT_STEPS = 300
LONGEST_SIDE = {"compact": 64, "full": 224}
"""By default, frames are pooled until they are no larger."""
MAX_BATCH_VALUES = 2**29
MOST_STRAY, STRAY_DIVISOR = 48, 16
"""A chunk is taken for stray spikes below so many lit values, and that far below the sparsest class's median."""
WEIGHT_DECAY = 0.05
WATCHED_SAMPLES, CALIBRATION_SAMPLES = 128, 384
"""The most validation chunks behind a progress line, and behind the calibration."""
STILL_SAMPLES = 128
_SMALL_STEP = 2**18
"""A batch's values times the width."""


class Recipe(Record):
    """How to train. None leaves a value to be chosen from the data."""

    encoder: Encoder
    architecture: Architecture
    chunk_us: int | None = None
    whole: bool = False
    """Whether a chunk is as long as the longest recording."""
    pool: int | None = None
    epochs: int | None = None
    batch: int
    learning_rate: float
    augment: bool = True
    wake: bool = True
    held: float


def fit_classifier(
    dataset: Dataset,
    recipe: Recipe,
    output: Path,
    *,
    seed: int,
    resume: bool,
    device: str | None,
    precision: str,
) -> tuple[Classifier, bool]:
    """Train, score and save. Also says whether this process is the one of torchrun's that saved."""
    encoder, recordings, split = recipe.encoder, dataset.train + dataset.validation, len(dataset.train)
    pool = recipe.pool or math.ceil(max(dataset.size) / LONGEST_SIDE[recipe.architecture.layout])
    _chunk_frames(recipe, pooled_shape(dataset.size, pool))  # to refuse before the encoding
    folder = existing_parent(output)
    if encoder.neuron == "plif":
        cache = FrameCache(dataset.size.shape, np.uint8 if encoder.bits <= 8 else np.int64, folder)
    else:
        cache = FrameCache(pooled_shape(dataset.size, pool), np.float16, folder)
    with closing(cache):
        clips, task = _encode(dataset, recipe, pool, cache, counted=encoder.neuron == "surround")
        architecture = recipe.architecture.model_copy(update={"changes": task.counted})
        train = Samples(cache, dataset.train, clips[:split], task, encoder.frame_us)
        held_out = Samples(cache, dataset.validation, clips[split:], task, encoder.frame_us)
        train.check(task)
        task = task.model_copy(update={"fewest_lit": min(max(train.sparsest() // STRAY_DIVISOR, 1), MOST_STRAY)})
        steps = math.ceil((recipe.epochs or DEFAULT_EPOCHS) * train.per_epoch / recipe.batch)
        steps = steps if recipe.epochs else max(steps, FEWEST_DEFAULT_STEPS)
        settings = recipe.model_dump(mode="json") | {"data": digest(recordings, clips, task)}
        with training(output, settings, seed=seed, resume=resume, device=device, precision=precision) as trainer:
            learner = Learner(task, encoder, architecture, recipe.augment, recipe.held)
            losses = _fit(trainer, learner, train, held_out, recipe, steps, task)
            calibration = _calibration(learner, held_out if held_out.per_epoch else train, recipe.batch)
            task = task.model_copy(update={"calibration": calibration})
            if learner.cell:
                encoder = encoder.with_beta(round(float(torch.as_tensor(learner.cell.beta).detach()), 4))
            wake = fit_wake(dataset.train, encoder, task) if recipe.wake else None
            config = ClassifierConfig(
                encoder=encoder, task=task, architecture=architecture, geometry=dataset.geometry, wake=wake
            )
            classifier = Classifier(config, learner.i3d, {})
            classifier.metrics.update(
                accuracy=accuracy(classifier, dataset.validation),
                test_accuracy=accuracy(classifier, dataset.test),
                loss=float(np.mean(losses[-math.ceil(train.per_epoch / recipe.batch) :])),
                steps=steps,
                parameters=sum(parameter.numel() for parameter in learner.i3d.parameters()),
            )
            trainer.save(KIND, config, {"i3d": learner.i3d}, classifier.metrics)
            return classifier, trainer.place.rank == 0


def accuracy(classifier: Classifier, recordings: Sequence[Recording]) -> float | None:
    """Of the torch network on the chip's frames, scored as `run` scores."""
    config, task = classifier.config, classifier.config.task
    total, frames_of = Mean(), frame_maker(config.encoder)
    with torch_threads(1 if _is_small(task, config.architecture, 1) else torch.get_num_threads()):
        for recording in progress.track(recordings, "scoring"):
            total += classifier.predict(recording, frames_of(recording)).scores.get("accuracy", Mean())
    return total.value


def _is_small(task: Task, architecture: Architecture, batch: int) -> bool:
    """Whether torch gains nothing from a second thread on so many chunks."""
    values = batch * task.chunk_frames * math.prod(pooled_shape(task.trained_size, task.pool))
    return values * architecture.width < _SMALL_STEP


def _fit(
    trainer: Trainer, learner: Learner, train: Samples, held_out: Samples, recipe: Recipe, steps: int, task: Task
) -> list[float]:
    def lesson(step: TrainingStep) -> tuple[Tensor, Tensor]:
        batch = zip(train.batch(trainer.seed, step.number, recipe.batch), step.rng.spawn(recipe.batch), strict=True)
        chosen, generators = zip(*step.share(list(batch)), strict=True)
        return learner.lesson(train, chosen, generators)

    def loss(step: TrainingStep) -> Tensor:
        return learner.loss(*(step.data or lesson(step)))

    def validate() -> dict[str, float]:
        logits, labels = _scored(learner, held_out, WATCHED_SAMPLES, recipe.batch)
        return {
            "validation loss": float(functional.cross_entropy(logits, labels)),
            "chunks right": float((logits.argmax(1) == labels).float().mean()),
        }

    # On a CPU, torch's bfloat16 3D convolution gives wrong gradients when the time axis is short.
    autocast, small = trainer.device.type != "cpu", _is_small(task, recipe.architecture, recipe.batch)
    plan = Plan(steps, recipe.learning_rate, WEIGHT_DECAY, warmup=0.15, autocast=autocast, uses_all=True, small=small)
    optimiser = partial(Muon, learner, plan.learning_rate, plan.weight_decay)
    # The frames of `plif` depend on its decay, so they cannot be made ahead.
    prepare, watch = None if learner.cell else lesson, validate if held_out.per_epoch else None
    return trainer.fit(KIND, learner, loss, plan, prepare=prepare, optimiser=optimiser, validate=watch)


def _scored(learner: Learner, samples: Samples, most: int, batch: int, varied: bool = False) -> tuple[Tensor, Tensor]:
    """The logits and true classes of so many chunks at most."""
    chosen = samples.batch(0, 0, min(most, samples.per_epoch))
    generators = np.random.default_rng(0).spawn(len(chosen) if varied else 0)
    with torch.no_grad():
        parts = [
            learner(samples, chosen[n : n + batch], generators[n : n + batch]) for n in range(0, len(chosen), batch)
        ]
    logits, labels = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    return logits, labels


def _calibration(learner: Learner, samples: Samples, batch: int) -> Calibration:
    """Each chunk counts as it is and once augmented, as new recordings are harder than the validation's."""
    parts = [_scored(learner, samples, CALIBRATION_SAMPLES, batch, varied) for varied in (False, True)]
    logits, labels = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
    if not learner.rejects_noise:
        return calibrate(logits, labels)
    rng, steps = np.random.default_rng(0), range(math.ceil(STILL_SAMPLES / batch))
    with torch.no_grad():
        noise = [learner.on_still_scenes(samples, samples.batch(0, step, batch), rng.spawn(batch)) for step in steps]
    return calibrate(logits, labels, noise=torch.cat(noise).cpu().numpy())


def _encode(
    dataset: Dataset, recipe: Recipe, pool: int, cache: FrameCache, counted: bool
) -> tuple[list[CachedClip], Task]:
    """Put the training and validation recordings in the cache."""
    recordings = dataset.train + dataset.validation
    encoder, slices = recipe.encoder, {"neuron": "tbr", "layers": neuron_layers("tbr", None)}
    frames_of = frame_maker(encoder.model_copy(update=slices) if encoder.neuron == "plif" else encoder)
    encoded = parallel_map(lambda each: cache.add(_blocks(frames_of(each), encoder, pool, counted)), recordings)
    clips = list(progress.track(encoded, "encoding", len(recordings)))
    own = clips[: len(dataset.train)]
    frames = _chunk_frames(recipe, pooled_shape(dataset.size, pool), [clip.frames for clip in own])
    task = task_for(dataset, own, frames, pool)
    if counted and task.chunk_frames < CHUNK_FRAMES[0]:
        # With so few frames, only the order of the bits shows which way things move.
        return _encode(dataset, recipe, pool, cache, counted=False)
    return clips, task.model_copy(update={"counted": counted})


def _blocks(
    blocks: Iterator[np.ndarray], encoder: Encoder, pool: int, counted: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """What the cache stores: the network's input or, where the neuron is to be learned, the slices themselves."""
    learned = encoder.neuron == "plif"
    for codes in blocks:
        lit = codes.any(axis=(1, 2))
        yield lit, codes[lit] if learned else network_input(codes[lit], encoder.bits, pool, counted)


def _chunk_frames(recipe: Recipe, shape: tuple[int, int], lengths: Sequence[int] = ()) -> int:
    """It is refused if a chunk or a batch is too large."""
    frames = chunk_frames(recipe.chunk_us, recipe.whole, recipe.encoder.frame_us, lengths)
    values = frames * math.prod(shape)
    if values > MAX_CHUNK_VALUES or values * recipe.batch > MAX_BATCH_VALUES:
        raise LimitError(
            f"{recipe.batch} chunks of {values:,} values are past the limit of {MAX_CHUNK_VALUES:,} a chunk and "
            f"{MAX_BATCH_VALUES:,} a batch; give a larger --pool, or a smaller --chunk or --batch"
        )
    return frames
