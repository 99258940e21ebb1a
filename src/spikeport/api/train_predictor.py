"""`train predictor`: a next-frame predictor and its evaluator, from a scene or from recordings."""

import hashlib
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikeport.bundle.attention import MODEL
from spikeport.bundle.store import BUILTIN, is_bundle, load_bundle
from spikeport.core.errors import InputError, warn
from spikeport.core.files import PathLike, check_output, existing_parent
from spikeport.core.options import check_keywords
from spikeport.core.record import Record
from spikeport.core.threads import using_threads
from spikeport.core.units import format_duration, parse_duration
from spikeport.events.dataset import Dataset, open_dataset, open_recordings
from spikeport.events.noise import Noise, add_noise, make_noise
from spikeport.events.opening import ReadOptions
from spikeport.events.scenes import FRAME_US, SCENES, scene_recordings

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from spikeport.models.predictor import Predictor
    from spikeport.models.sequences import Sequences

MAX_BATCH = 4096
_SCENE_COUNTS = {"train": 400, "validation": 20, "test": 20}
"""The sequences of a scene that has noise added or is read in another way, and so cannot be drawn afresh."""


class TrainedPredictor(Record):
    """What `train_predictor` made. The scores are the torch model's, with the sensor always open."""

    model: str
    esim4: float | None
    """None if no frame had events enough to score."""
    copy_last: float | None
    """The Esim4 of taking the last frame as the prediction."""
    scored_on: str
    """"test" or, if the data has no such split, "validation" or "train"."""
    bias: float
    steps: int
    encoder: str
    parameters: int
    sensor: str
    frame: str
    evaluator: dict[str, float] | None
    saved: bool
    """False in all but the first of torchrun's processes."""

    def summary(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True, exclude={"saved"})


def train_predictor(
    data: Any,
    output: PathLike,
    *,
    from_: PathLike | None = None,
    frame: str | None = None,
    encoder: str | None = None,
    width: int | None = None,
    steps: int | None = None,
    batch: int = 8,
    learning_rate: float = 5e-3,
    rollouts: float = 0.7,
    evaluator_effort: float = 1.0,
    resume: bool = False,
    device: str | None = None,
    precision: str = "auto",
    noise: float | None = None,
    noise_file: PathLike | None = None,
    noise_spans: str | None = None,
    noise_squeeze: int | None = None,
    hot_pixels: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    **reading: "Unpack[ReadOptions]",
) -> TrainedPredictor:
    """Train a predictor, fit its no-event bias and its evaluator, and write them as one model file.

    Args:
        data: A scene such as "balls64", a recording, a list of recordings, or a folder of them. A folder may hold
            `train`, `validation` and `test` folders. Labels are not needed.
        output: The model file to write.
        from_: A model, a bundle or "builtin:attention", to start from its weights.
        frame: The time that a frame covers. By default, that of `from_`, or else "20ms".
        encoder: "lif" (the default), or "lstm" for the conv-LSTM baseline, which cannot be compiled.
        width: The channels of the host's residual blocks (64). The host's cost grows with its square.
        steps: Training steps. By default 8000, or fewer for little data. With `from_`, 0 keeps the weights and fits
            only the bias and the evaluator.
        batch: The clips in each step.
        learning_rate: The peak of the schedule.
        rollouts: The share of clips in which the predictor feeds on its own output at times, as it does behind a
            gate. 0 trains only for an open sensor, so such a model should not be gated.
        evaluator_effort: Scales the evaluator's training. 0 leaves it out, and with it the gates that need one.
        resume: Go on from the checkpoint of an interrupted run with the same arguments.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.
        precision: "float32", "bfloat16", or "auto" for bfloat16 where the device has it.
        noise: The chance of one more event for each pixel and frame.
        noise_file: A recording of a still scene, to lay over the data.
        noise_spans: Its still spans, as "0s-3s,16s-20.5s".
        noise_squeeze: How many of its frames go into each frame of the data.
        hot_pixels: The share of pixels that fire in every frame.
        seed: Fixes all randomness.
        threads: The most threads to use. By default, all cores.
        **reading: `sensor`, `start`, `duration`, `crop`, `downsample`, `columns` and `time_unit`, as for
            `open_recording`. The model remembers its crop and downsampling.

    Returns:
        The scores, on the test split where there is one.
    """
    check_keywords(reading, ReadOptions, "train_predictor")
    _check_numbers(steps, batch, learning_rate, rollouts, evaluator_effort, seed, from_)
    check_output(output, [*(data if isinstance(data, list | tuple) else [data]), from_, noise_file])
    frame_us = None if frame is None else parse_duration(frame, "--frame")
    added = make_noise(noise, noise_file, noise_spans, noise_squeeze, hot_pixels)
    dataset = _open(data, seed, bool(added) or frame_us not in (None, FRAME_US), reading)

    from spikeport.models import predictor_training
    from spikeport.models.evaluator_fit import fit_evaluator
    from spikeport.models.fit import training
    from spikeport.models.predictor import Predictor, PredictorConfig
    from spikeport.models.predictor_scores import score

    start, digest = (None, None) if from_ is None else _starting_point(from_)
    chosen = {key: value for key, value in {"encoder": encoder, "width": width}.items() if value is not None}
    config = PredictorConfig.parse((start.config.model_dump() if start else {}) | chosen, "the predictor's options")
    if start and config != start.config:
        raise InputError(
            f"{from_} has --encoder {start.config.encoder} and --width {start.config.width}; leave both out with --from"
        )
    if dataset is None:
        frame_us = FRAME_US
    elif frame_us is None:
        frame_us = parse_duration(dataset.presets["frame"]) if "frame" in dataset.presets else config.frame_us
    tuned_on = "validation" if dataset is None or dataset.validation else "train"
    scored_on = "test" if dataset is None or dataset.test else tuned_on
    if scored_on == "train":
        warn("no recording is left for validation, so Esim4 is that of the training data; give two or more recordings")

    with using_threads(threads), _sequences(data, dataset, added, frame_us, seed, output) as sequences:
        geometry = dataset.geometry if dataset else PredictorConfig().geometry
        config = config.model_copy(update={"sensor": sequences.size, "geometry": geometry, "frame_us": frame_us})
        steps = predictor_training.default_steps(sequences) if steps is None else steps
        settings = config.model_dump(mode="json") | {"data": sequences.identity, "from": digest, "steps": steps}
        settings |= {"rollouts": rollouts}
        settings |= {"batch": batch, "learning_rate": learning_rate, "evaluator_effort": evaluator_effort}
        with training(output, settings, seed=seed, resume=resume, device=device, precision=precision) as trainer:
            predictor = Predictor(config)
            if start:
                predictor.load_state_dict(start.state_dict())
            predictor_training.fit_predictor(
                trainer, predictor, sequences, tuned_on, steps, batch, learning_rate, rollouts
            )
            scores = score(predictor, sequences.whole(scored_on), sequences.size)
            modules: dict[str, Any] = {"predictor": predictor}
            if evaluator_effort and config.encoder == "lif":
                modules["evaluator"] = fit_evaluator(trainer, predictor, sequences.draw, evaluator_effort)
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
                frame=format_duration(frame_us),
                evaluator=modules["evaluator"].metrics if "evaluator" in modules else None,
                saved=trainer.place.rank == 0,
            )
            metrics = result.model_dump(include={"esim4", "copy_last", "scored_on", "steps", "evaluator"})
            trainer.save("predictor", config, modules, metrics)
    return result


def _check_numbers(
    steps: int | None, batch: int, rate: float, rollouts: float, effort: float, seed: int, start: object
) -> None:
    if steps is not None and steps < (start is None):
        raise InputError(f"--steps {steps} is too few; give 1 or more, or 0 with --from")
    if not 1 <= batch <= MAX_BATCH:
        raise InputError(f"--batch {batch} is out of range; give a number from 1 to {MAX_BATCH}")
    if not 0 < rate <= 1:
        raise InputError(f"--learning-rate {rate} is out of range; give a number above 0 and up to 1, as 0.005")
    if not 0 <= rollouts <= 1:
        raise InputError(f"--rollouts {rollouts} is not a share from 0 to 1; for 70%, give 0.7")
    if not 0 <= effort <= 100:
        raise InputError(f"--evaluator-effort {effort} is out of range; give a number from 0 to 100")
    if seed < 0:
        raise InputError(f"--seed {seed} is negative; give 0 or more")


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
    data: Any, dataset: Dataset | None, noise: Noise, frame_us: int, seed: int, output: PathLike
) -> "AbstractContextManager[Sequences]":
    from spikeport.models.sequences import SceneSequences, spooled

    if dataset is None:
        return nullcontext(SceneSequences(data, seed))
    train, validation, test = (
        [add_noise(recording, noise, frame_us, seed) for recording in recordings]
        for recordings in (dataset.train, dataset.validation, dataset.test)
    )
    folder = existing_parent(output)
    return spooled(replace(dataset, train=train, validation=validation, test=test), frame_us, folder)


def _starting_point(source: PathLike) -> "tuple[Predictor, str]":
    """The predictor in a model file or a bundle, and a digest of that file."""
    from spikeport.models.predictor import restore_predictor
    from spikeport.models.store import load_model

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
