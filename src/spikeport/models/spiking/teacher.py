"""An I3D classifier's opinion of each chunk of the training recordings."""

from collections.abc import Sequence

import numpy as np

from spikeport.core import progress
from spikeport.core.errors import InputError
from spikeport.core.files import PathLike
from spikeport.events.datasets.dataset import Dataset
from spikeport.events.recording import Recording
from spikeport.models.classifier import load_classifier
from spikeport.pipelines.recognition.encode import frame_maker
from spikeport.pipelines.recognition.labeller import Labeller

SOFTENING = 2.0
"""The temperature, as in Hinton et al. (2015), which brings out what the teacher finds second likeliest."""


class Teacher:
    """It must have the data's classes, and have been trained at the data's size."""

    def __init__(self, path: PathLike, dataset: Dataset) -> None:
        self._classifier = load_classifier(path)
        task = self._classifier.config.task
        if list(task.classes) != dataset.classes:
            raise InputError(f"--teacher {path} has other classes than {dataset.name}; train it on the same data")
        if task.trained_size != dataset.size:
            raise InputError(
                f"--teacher {path} was trained at {task.trained_size}, and this network takes {dataset.size}; "
                "give both the same --crop and --downsample"
            )
        self._frames_of = frame_maker(self._classifier.config.encoder)
        self._opinions: list[tuple[np.ndarray, np.ndarray]] = []

    def watch(self, recordings: Sequence[Recording]) -> list[float]:
        """Returns its total for each class, to tell one teacher from another."""
        self._opinions = [self._opinion(recording) for recording in progress.track(recordings, "asking the teacher")]
        return np.concatenate([chances for _, chances in self._opinions]).sum(0).round(1).tolist()

    def chances(self, recording: int, time_us: float) -> np.ndarray | None:
        """Of each class, in the chunk around a time from the recording's start. None if it was not classified."""
        edges, chances = self._opinions[recording]
        place = int(np.searchsorted(edges, time_us, side="right"))
        return chances[place // 2] if place % 2 else None

    def _opinion(self, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        config, found = self._classifier.config, []

        def classify(frames: np.ndarray) -> np.ndarray:
            found.append(self._classifier.logits(frames))
            return found[-1]

        encoder, task = config.encoder, config.task
        labeller = Labeller(task, encoder.bits, recording.size, classify)
        for codes in self._frames_of(recording):
            labeller.feed(codes)
        labeller.finish()
        edges = np.array([(each.first, each.stop) for each in labeller.decisions]).ravel() * encoder.frame_us
        return edges, task.calibration.probabilities(np.reshape(found, (-1, len(task.classes))) / SOFTENING)
