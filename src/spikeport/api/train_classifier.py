"""`spikeport train classifier`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikeport.core.errors import InputError
from spikeport.core.files import PathLike, check_output
from spikeport.core.options import check_keywords
from spikeport.core.record import Record
from spikeport.core.threads import using_threads
from spikeport.core.units import MAX_SIDE, Size, format_duration, parse_duration
from spikeport.events import shapes
from spikeport.events.dataset import Dataset, open_dataset, open_recordings
from spikeport.events.noise import add_noise, make_noise
from spikeport.events.opening import ReadOptions
from spikeport.events.recording import Recording
from spikeport.hw.spike_tbr import PAPER_NEURONS, Encoder, make_encoder

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_WIDTH = 0.25
DEFAULT_BATCH = 32
DEFAULT_LEARNING_RATE = {"compact": 6e-3, "full": 1e-3}
MAX_BATCH = 4096
SCENE_RECORDINGS = {"train": 120, "validation": 20, "test": 20}


class TrainedClassifier(Record):
    """What training gave. Accuracies are the torch network's, on the chip's frames."""

    model: Path
    accuracy: float | None
    """On the validation recordings, so it may guide a choice of options. None if there are none."""
    test_accuracy: float | None
    loss: float
    """The mean over the last epoch."""
    classes: tuple[str, ...]
    recordings: dict[str, int]
    encoder: dict[str, Any]
    sensor: Size
    chunk_us: int
    pool: int
    steps: int
    parameters: int
    seconds: float
    saved: bool = True
    """False in each of torchrun's processes but the first, which writes the model for all."""

    def summary(self) -> dict[str, Any]:
        shown = {
            "model": str(self.model),
            "validation accuracy": self.accuracy,
            "test accuracy": self.test_accuracy,
            "classes": ", ".join(self.classes),
            "recordings": self.recordings,
            "encoder": self.encoder,
            "input": f"{self.sensor}, pooled by {self.pool}, in chunks of {format_duration(self.chunk_us)}",
            "parameters": self.parameters,
            "trained for": f"{self.steps} steps, {self.seconds:.0f} s",
        }
        return {key: value for key, value in shown.items() if value is not None}


def train_classifier(
    data: Any,
    output: PathLike,
    *,
    neuron: str | None = None,
    beta: float | None = None,
    slice: str | None = None,
    bits: int | None = None,
    setting: PathLike | Encoder | None = None,
    chunk: str | None = None,
    width: float = DEFAULT_WIDTH,
    layout: str | None = None,
    pool: int | None = None,
    epochs: int | None = None,
    batch: int = DEFAULT_BATCH,
    learning_rate: float | None = None,
    augment: bool = True,
    held: float = 0.3,
    noise: float | None = None,
    noise_file: PathLike | Recording | None = None,
    noise_spans: str | None = None,
    noise_squeeze: int | None = None,
    hot_pixels: float | None = None,
    resume: bool = False,
    device: str | None = None,
    precision: str = "auto",
    seed: int = 0,
    threads: int | None = None,
    **reading: "Unpack[ReadOptions]",
) -> TrainedClassifier:
    """Train I3D on Spike-TBR's frames, and write the model.

    Args:
        data: A folder of `train/<class>/<recording>` or of recordings with label CSVs, a published data set's
            folder, a tonic data set, a list of labelled `Recording`s, a `Dataset`, or the scene "shapes".
        output: The model file to write.
        neuron: The encoder's neuron. `plif` learns its beta with the classifier.
        beta: The share of the membrane that a slice keeps.
        slice: The length of a slice, as "2.5ms".
        bits: The slices in a frame.
        setting: An encoder that `tune` wrote.
        chunk: What the network sees at once, as "500ms", or "whole". By default 500 ms, or less if the recordings are.
        width: Scales I3D's channels. 1 is the published network.
        layout: "full" or "compact". By default, full from width 1 up.
        pool: Average squares of this many pixels before the network. By default, down to 64 a side (full: 224).
        epochs: Passes over the training chunks. By default 60, or more if that makes under 300 steps.
        batch: The chunks in a step, over all of torchrun's processes.
        learning_rate: The peak of the schedule.
        augment: Whether to bend, thin, thicken and erase the training chunks.
        held: The share of augmented chunks in which frames repeat, as behind a shut gate. Give 0.7 for one system.
        noise: The chance of one more event for each pixel and slice. Noise goes on every split.
        noise_file: A still recording to lay over the signal.
        noise_spans: Its still spans, as "0s-3s,16s-20.5s".
        noise_squeeze: Its slices to squeeze into each slice.
        hot_pixels: The share of pixels that fire all the time.
        resume: Carry on from the checkpoint beside `output`, if there is one.
        device: "cpu", "cuda" or "cuda:N". By default, CUDA where there is one.
        precision: "float32", "bfloat16", or "auto" for bfloat16 where the hardware has it.
        seed: Fixes the validation split, the weights, the order, the augmentation and the noise.
        threads: The most threads to use.
        **reading: `sensor`, `start`, `duration`, `crop`, `downsample`, `columns` and `time_unit`.
    """
    began = time.monotonic()
    check_keywords(reading, ReadOptions, "train_classifier")
    target = check_output(output, [data, setting, noise_file, *(data if isinstance(data, list | tuple) else ())])
    layout = layout or ("full" if width >= 1 else "compact")
    _check_options(layout, width, pool, epochs, batch, learning_rate, held, seed)
    added = make_noise(noise, noise_file, noise_spans, noise_squeeze, hot_pixels)
    with using_threads(threads):
        dataset = _open(data, seed, reading)
        check_output(output, [recording.name for recording in dataset.train + dataset.validation + dataset.test])
        presets: dict[str, Any] = dataset.presets if setting is None else {"chunk": dataset.presets.get("chunk")}
        encoder = make_encoder(
            neuron, beta, slice or presets.get("slice"), bits if bits is not None else presets.get("bits"), setting
        )
        if beta is None and encoder.neuron in PAPER_NEURONS and encoder.beta is not None and "beta" in presets:
            encoder = encoder.with_beta(presets["beta"])
        chunk = chunk or presets.get("chunk")
        chunk_us = None if chunk in (None, "whole") else parse_duration(str(chunk), "--chunk")
        splits = {
            name: [add_noise(recording, added, encoder.slice_us, seed) for recording in getattr(dataset, name)]
            for name in SCENE_RECORDINGS
        }

        from spikeport.models.classifier_training import Recipe, fit_classifier

        options = {
            "encoder": encoder,
            "architecture": {"layout": layout, "width": width},
            "chunk_us": chunk_us,
            "whole": chunk == "whole",
            "pool": pool,
            "epochs": epochs,
            "batch": batch,
            "learning_rate": learning_rate or DEFAULT_LEARNING_RATE[layout],
            "augment": augment,
            "held": held,
        }
        classifier, saved = fit_classifier(
            Dataset(dataset.name, splits["train"], splits["validation"], splits["test"]),
            Recipe.parse(options, "the options"),
            target,
            seed=seed,
            resume=resume,
            device=device,
            precision=precision,
        )
    task = classifier.config.task
    return TrainedClassifier(
        model=target,
        classes=task.classes,
        recordings={name: len(recordings) for name, recordings in splits.items()},
        encoder=classifier.config.encoder.summary(),
        sensor=task.trained_size,
        chunk_us=task.chunk_frames * encoder.frame_us,
        pool=task.pool,
        seconds=time.monotonic() - began,
        saved=saved,
        **classifier.metrics,
    )


def _check_options(
    layout: str,
    width: float,
    pool: int | None,
    epochs: int | None,
    batch: int,
    rate: float | None,
    held: float,
    seed: int,
) -> None:
    if layout not in DEFAULT_LEARNING_RATE:
        raise InputError(f"--layout {layout!r} is unknown; choose from {', '.join(DEFAULT_LEARNING_RATE)}")
    ranges = {
        "--width": (width, 0.01, 4),
        "--pool": (pool, 1, MAX_SIDE),
        "--epochs": (epochs, 1, 10**6),
        "--batch": (batch, 2, MAX_BATCH),
        "--learning-rate": (rate, 1e-9, 1),
        "--held": (held, 0, 1),
        "--seed": (seed, 0, 2**63 - 1),
    }
    for option, (value, low, high) in ranges.items():
        if value is not None and not low <= value <= high:
            raise InputError(f"{option} {value} is out of range; give {low} to {high}")


def _open(data: Any, seed: int, reading: ReadOptions) -> Dataset:
    if isinstance(data, Dataset):
        if any(value is not None for value in reading.values()):
            raise InputError("a Dataset is already open; give the reading options to open_dataset")
        dataset = data
    elif isinstance(data, str) and data == shapes.NAME and not Path(data).exists():
        scenes = (shapes.shapes_scene(count, seed, split) for split, count in SCENE_RECORDINGS.items())
        train, validation, test = (open_recordings(scene, **reading) for scene in scenes)
        dataset = Dataset(shapes.NAME, train, validation, test)
    else:
        dataset = open_dataset(data, seed=seed, **reading)
    for recording in dataset.train + dataset.validation:
        if recording.label is None and recording.spans is None:
            raise InputError(
                f"{recording.name} has no label; put it in a folder named for its class, "
                "or put a CSV of start,end,label beside it"
            )
        if recording.live:
            raise InputError(f"{recording.name} can be read only once; save its events to a file, and train on that")
    if len(dataset.classes) < 2:
        raise InputError(f"{dataset.name} has fewer than two classes; lay it out as train/<class>/<recording>")
    return dataset
