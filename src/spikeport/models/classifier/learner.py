"""What training changes, and what it is shown: varied chunks of each class, and still scenes that belong to none."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikeport.hw.spike_tbr import Encoder
from spikeport.models.classifier.augment import add_speckle, augment, still_scene
from spikeport.models.classifier.i3d import I3D, Architecture
from spikeport.models.classifier.samples import Samples, TrainingSample
from spikeport.models.spike_tbr import PaperCell
from spikeport.pipelines.recognition.spec import Task

SMOOTHING = 0.1
STILL = 0.04
"""The share of the training chunks that are replaced by noise alone."""

Generators = Sequence[np.random.Generator]


class Learner(nn.Module):
    """I3D and, for `plif`, the neuron's decay. `held` is the option of `augment`."""

    def __init__(self, task: Task, encoder: Encoder, architecture: Architecture, augmented: bool, held: float) -> None:
        super().__init__()
        self.i3d = I3D(len(task.classes), architecture)
        self.cell = PaperCell("plif", encoder.beta) if encoder.neuron == "plif" else None
        self._task, self._bits, self._augmented, self._held = task, encoder.bits, augmented, held
        # The paper's neurons train on clean frames, as they do in the paper.
        self._noisy = augmented and encoder.neuron == "surround"
        self.rejects_noise = self._noisy and not (task.background or task.blank)

    def forward(
        self, samples: Samples, chosen: Sequence[TrainingSample], generators: Generators = ()
    ) -> tuple[Tensor, Tensor]:
        """Logits and true classes, with no noise added. With a generator for each sample, the samples vary."""
        frames, labels = self._chunks(samples, chosen, generators)
        return self.i3d(frames), labels

    def lesson(
        self, samples: Samples, chosen: Sequence[TrainingSample], generators: Generators
    ) -> tuple[Tensor, Tensor]:
        """The arguments of `loss`. For a still scene, it wants the class of nothing, or else the same score for all."""
        frames, labels = self._chunks(samples, chosen, generators)
        classes, nothing = self._task.classes, self._task.background or self._task.blank
        wanted = functional.one_hot(labels, len(classes)).float()
        if self._noisy:
            add_speckle(frames, generators, self._task.pool)
            for number, rng in enumerate(generators):
                if rng.random() < STILL:
                    frames[number] = still_scene(frames[number], rng, self._task.pool)
                    wanted[number] = torch.tensor([nothing in (None, name) for name in classes])
        return frames, wanted / wanted.sum(1, True)

    def loss(self, frames: Tensor, wanted: Tensor) -> Tensor:
        return functional.cross_entropy(self.i3d(frames), wanted, label_smoothing=SMOOTHING)

    def on_still_scenes(self, samples: Samples, chosen: Sequence[TrainingSample], generators: Generators) -> Tensor:
        """Logits for noise in place of each sample."""
        frames, _ = self._chunks(samples, chosen, ())
        stills = [still_scene(chunk, rng, self._task.pool) for chunk, rng in zip(frames, generators, strict=True)]
        return self.i3d(torch.stack(stills))

    def _chunks(
        self, samples: Samples, chosen: Sequence[TrainingSample], generators: Generators
    ) -> tuple[Tensor, Tensor]:
        read = [samples.read(sample, generators[n] if generators else None) for n, sample in enumerate(chosen)]
        device = self.i3d.head.weight.device
        frames = torch.from_numpy(np.stack([frames for frames, _ in read])).to(device)
        frames = self.cell.frames(frames, self._bits, self._task.pool) if self.cell else frames.float()
        if generators and self._augmented:
            frames = augment(frames, generators, self._held)
        return frames, torch.tensor([label for _, label in read], device=device)
