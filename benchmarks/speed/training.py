"""The same steps of training, by spikeport and by a plain loop with Norse's cells and tonic's frames.

Both use bfloat16 where the CPU has it, and both encode the recordings once.
"""

import math
from dataclasses import replace

import torch
from spikingjelly.activation_based import functional as jelly
from spikingjelly.activation_based import layer, neuron
from torch.nn import functional

import spikeport
from benchmarks.speed import inputs, plain
from spikeport.events.datasets.dataset import Dataset
from spikeport.events.scenes.catalogue import scene_clip, scene_recordings
from spikeport.hw.targets import get_target
from spikeport.models.classifier import load_classifier
from spikeport.models.devices import has_bfloat16
from spikeport.models.fit import Plan, training
from spikeport.models.predictor.muon import Muon
from spikeport.models.predictor.network import Predictor, PredictorConfig
from spikeport.models.predictor.rollouts import STEP_FRAMES, Rollouts
from spikeport.models.spiking.layout import random_layers
from spikeport.models.spiking.learner import LONG_STEP

SEQUENCES, FRAMES, WIDTH = 8, 96, 0.25
BFLOAT16 = has_bfloat16(torch.device("cpu"))


def _digits():
    return sorted((inputs.DATA / "nmnist/train").glob("*/*"))[::5]


def classifier(epochs, **options):
    """With augmentation, and with the recordings encoded once."""
    recordings = [spikeport.open_recording(path, sensor="34x34") for path in _digits()]
    labelled = [replace(each, label=path.parent.name) for each, path in zip(recordings, _digits(), strict=True)]
    data = Dataset("digits", labelled, [], [])
    return lambda: (
        spikeport.train_classifier(
            data, inputs.WORK / "timed.safetensors", neuron="lif", epochs=epochs, **options
        ).steps
    )


def plain_classifier(epochs):
    network, files = load_classifier(inputs.WORK / "classifier.safetensors").network.train(), _digits()

    def job():
        optimiser, steps = torch.optim.AdamW(network.parameters()), 0
        codes = plain.norse_codes(torch.stack([plain.digit_slices(path) for path in files], 1)).transpose(0, 1) / 255
        codes, labels = codes.detach(), torch.tensor([int(path.parent.name) for path in files])
        for _ in range(epochs):
            for chosen in torch.randperm(len(files)).split(32):
                _descend(optimiser, network, codes[chosen], labels[chosen])
                steps += 1
        return steps

    return job


def spiking(epochs):
    """Nine steps in ten train on spike counts, and the others through time with the chip in the loop."""
    return classifier(epochs, network="spiking", width=WIDTH, batch=32)


def plain_spiking(epochs):
    """The same layers in SpikingJelly, for as many steps. It too sums the ticks into a few long steps."""
    files, modules = _digits(), []
    for wiring, weight in random_layers((1, 34, 34), 10, WIDTH, get_target().design.neuron(), 0)[:-1]:
        conv = layer.Conv2d(*weight.shape[1::-1], weight.shape[2:], wiring.stride, wiring.padding, bias=False)
        modules += [conv, neuron.LIFNode(decay_input=False, detach_reset=True)]
    head = layer.AdaptiveAvgPool2d(1), layer.Flatten(), layer.Linear(len(weight), 10, bias=False)
    network = torch.nn.Sequential(*modules, *head, neuron.LIFNode(decay_input=False, detach_reset=True))
    jelly.set_step_mode(network, "m")

    def job():
        optimiser, cell, state, spikes = torch.optim.AdamW(network.parameters()), plain.norse_cell(0.5, 1.1), None, []
        for active in torch.stack([plain.digit_slices(path) for path in files], 1):
            fired, state = cell(active * 2.0, state)
            spikes.append(fired.detach()[:, None])
        x = torch.stack(spikes).unflatten(0, (-1, LONG_STEP)).sum(1)
        labels = torch.tensor([int(path.parent.name) for path in files])
        steps = math.ceil(1.1 * epochs * len(files) / 32)
        for _ in range(steps):
            jelly.reset_net(network)
            chosen = torch.randperm(len(files))[:32]
            _descend(optimiser, lambda batch: network(batch).mean(0), x[:, chosen], labels[chosen])
        return steps

    return job


def predictor():
    """With roll-outs, the Esim4 term of the loss, and the chip's weight grid."""

    def job():
        clips = [scene_clip("balls64", 0, "train", number) for number in range(SEQUENCES)]
        with training(None, {}) as trainer:
            draw = lambda rng, length: clips[rng.integers(SEQUENCES)][:length]  # noqa: E731
            lanes = Rollouts(Predictor(PredictorConfig()), draw, (64, 64), SEQUENCES, 0, rollouts=0.7)
            plan, muon = Plan(FRAMES // STEP_FRAMES, clip=1.0, reports=0, small=True), lambda: Muon(lanes, 1e-3, 0.1)
            return len(trainer.fit("predictor", lanes, lanes.loss, plan, prepare=lanes.windows, optimiser=muon))

    return job


def plain_predictor():
    def job():
        events = [recording.events() for recording in scene_recordings("balls64", 0, "train", SEQUENCES)]
        frames = torch.stack([plain.ternary(plain.as_tonic(each), "64x64")[: FRAMES + 1] for each in events], 1)
        model = plain.NorsePredictor(Predictor(PredictorConfig()))
        optimiser, firsts = torch.optim.Adam(model.parameters()), range(0, FRAMES, STEP_FRAMES)
        for first in firsts:
            clip = frames[first : first + STEP_FRAMES + 1]
            _descend(optimiser, lambda x: model(x).flatten(0, 1), clip[:-1], clip[1:].flatten(0, 1).long() % 3)
        return len(firsts)

    return job


def _descend(optimiser, model, x, wanted):
    with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
        loss = functional.cross_entropy(model(x).float(), wanted)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
