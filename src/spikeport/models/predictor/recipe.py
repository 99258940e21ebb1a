"""A whole run of `train predictor`: the data, the weights, the bias and the evaluator, to one model file."""

import hashlib
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from spikeport.bundle.store import BUILTIN, is_bundle, load_bundle
from spikeport.core.errors import InputError, warn
from spikeport.core.files import PathLike, existing_parent
from spikeport.core.units import format_duration, parse_duration
from spikeport.events.datasets.dataset import Dataset, open_dataset, open_recordings
from spikeport.events.noise import Noise, add_noise
from spikeport.events.opening import ReadOptions
from spikeport.events.scenes.catalogue import FRAME_US, SCENES, scene_recordings
from spikeport.models.devices import torch_threads
from spikeport.models.fit import training
from spikeport.models.predictor.evaluator_fit import fit_evaluator
from spikeport.models.predictor.network import Predictor, PredictorConfig, restore_predictor, take_weights
from spikeport.models.predictor.scores import score
from spikeport.models.predictor.sequences import SceneSequences, Sequences, spooled
from spikeport.models.predictor.training import default_steps, fit_predictor
from spikeport.models.results import TrainedPredictor
from spikeport.models.store import load_model
from spikeport.pipelines.attention.spec import MODEL

_SCENE_COUNTS = {"train": 400, "validation": 20, "test": 20}
"""The sequences of a scene that has noise added or is read in another way, and so cannot be drawn afresh."""
_CLIP_FRAMES = 64


class PredictorRecipe(NamedTuple):
    """None leaves a value to the model that training starts from, or to the data."""

    start: PathLike | None
    frame_us: int | None
    encoder: str | None
    width: int | None
    steps: int | None
    batch: int
    learning_rate: float
    rollouts: float
    evaluator_effort: float


def follow(
    recipe: PredictorRecipe, data: Any, reading: ReadOptions, added: Noise, output: PathLike, seed: int, **how: Any
) -> TrainedPredictor:
    """`how` has `training`'s other keywords."""
    frame_us, steps, from_ = recipe.frame_us, recipe.steps, recipe.start
    dataset = _open(data, seed, bool(added) or frame_us not in (None, FRAME_US), reading)

    start, digest = (None, None) if from_ is None else _starting_point(from_)
    chosen = {
        key: value for key, value in {"encoder": recipe.encoder, "width": recipe.width}.items() if value is not None
    }
    config = PredictorConfig.parse((start.config.model_dump() if start else {}) | chosen, "the predictor's options")
    if start and config != start.config:
        raise InputError(
            f"{from_} has --encoder {start.config.encoder} and --width {start.config.width}; leave both out with --from"
        )
    if frame_us is None and dataset and "frame" in dataset.presets:
        frame_us = parse_duration(dataset.presets["frame"])
    # A predictor that is only refitted keeps the frames that it was trained on.
    paced = frame_us is None and (config.paced or steps != 0)
    frame_us = FRAME_US if dataset is None else frame_us or config.frame_us
    tuned_on = "validation" if dataset is None or dataset.validation else "train"
    scored_on = "test" if dataset is None or dataset.test else tuned_on
    if scored_on == "train":
        warn("no recording is left for validation, so Esim4 is that of the training data; give two or more recordings")

    with _sequences(data, dataset, added, frame_us, paced, seed, output) as sequences:
        geometry = dataset.geometry if dataset else PredictorConfig().geometry
        steps = default_steps(sequences) if steps is None else steps
        found = {"sensor": sequences.size, "geometry": geometry, "frame_us": frame_us, "paced": paced}
        config = config.model_copy(update=found | {"looks": config.looks or steps > 0})
        settings = config.model_dump(mode="json") | {"data": sequences.identity, "from": digest, "steps": steps}
        settings |= {key: getattr(recipe, key) for key in ("rollouts", "batch", "learning_rate", "evaluator_effort")}
        with training(output, settings, seed=seed, **how) as trainer:
            predictor = Predictor(config)
            if start:
                take_weights(predictor, start)
            fit_predictor(
                trainer, predictor, sequences, tuned_on, steps, recipe.batch, recipe.learning_rate, recipe.rollouts
            )
            scores = score(predictor, sequences.whole(scored_on), sequences.size)
            modules: dict[str, Any] = {"predictor": predictor}
            if recipe.evaluator_effort and config.encoder == "lif":
                clips = sequences.windows(tuned_on, min(math.ceil(10 * recipe.evaluator_effort), 20), _CLIP_FRAMES)
                with torch_threads(1):
                    effort = recipe.evaluator_effort
                    modules["evaluator"] = fit_evaluator(trainer, predictor, sequences.draw, clips, effort)
            result = TrainedPredictor(
                model=str(output),
                esim4=_finite(scores.esim4[0]),
                copy_last=_finite(scores.copy_last),
                scored_on=scored_on,
                bias=predictor.bias.item(),
                steps=steps,
                encoder=config.encoder,
                parameters=sum(parameter.numel() for parameter in predictor.parameters()),
                sensor=str(sequences.size),
                frame=", ".join(map(format_duration, sorted(sequences.lengths))),
                evaluator=modules["evaluator"].metrics if "evaluator" in modules else None,
                saved=trainer.place.rank == 0,
            )
            metrics = result.model_dump(include={"esim4", "copy_last", "scored_on", "steps", "evaluator"})
            trainer.save("predictor", config, modules, metrics)
    return result


def _open(data: Any, seed: int, altered: bool, reading: ReadOptions) -> Dataset | None:
    """The recordings, or None for a scene that is used as it is."""
    if not (isinstance(data, str) and data in SCENES):
        return open_dataset(data, seed=seed, **reading)
    if not altered and all(value is None for value in reading.values()):
        return None
    splits = (scene_recordings(data, seed, split, count) for split, count in _SCENE_COUNTS.items())
    train, validation, test = (open_recordings(recordings, **reading) for recordings in splits)
    return Dataset(data, train, validation, test)


def _sequences(
    data: Any, dataset: Dataset | None, noise: Noise, frame_us: int, paced: bool, seed: int, output: PathLike
) -> AbstractContextManager[Sequences]:

    if dataset is None:
        return nullcontext(SceneSequences(data, seed))
    train, validation, test = (
        [add_noise(recording, noise, frame_us, seed) for recording in recordings]
        for recordings in (dataset.train, dataset.validation, dataset.test)
    )
    folder = existing_parent(output)
    return spooled(replace(dataset, train=train, validation=validation, test=test), frame_us, folder, paced)


def _starting_point(source: PathLike) -> tuple[Predictor, str]:
    """The predictor in a model file or a bundle, and a digest of that file."""

    if is_bundle(source):
        if MODEL not in load_bundle(source).files:
            raise InputError(f"{source} holds no predictor; give --from a predictor, such as builtin:attention")
        prefix, _, name = str(source).partition(":")
        source = (BUILTIN / name if prefix == "builtin" else Path(source)) / MODEL
    model = load_model(source, "predictor")
    digest = hashlib.sha256(b"".join(model.arrays[name].tobytes() for name in sorted(model.arrays)))
    return restore_predictor(model), digest.hexdigest()


def _finite(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
