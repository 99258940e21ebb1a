"""The loss's gradients, which are worked out by hand, against autograd on the plain formulas."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from spikeport.events.scenes.catalogue import scene_clip, scene_frames
from spikeport.models.devices import Place, torch_threads
from spikeport.models.fit import TrainingStep
from spikeport.models.predictor.loss import ENTROPY_WEIGHT, frames_loss, soft_esim4
from spikeport.models.predictor.network import Predictor, PredictorConfig, likeliest
from spikeport.models.predictor.rollouts import SPIKE_WEIGHT, STEP_FRAMES, WARM_UP, Rollouts
from spikeport.pipelines.attention.esim import esim_each

LANES = 3


def window_sums(frames):
    padded = functional.pad(frames, (2, 1, 2, 1))
    return padded.unfold(-2, 4, 1).unfold(-2, 4, 1).sum((-2, -1))


def plain_losses(logits, guesses, truth, bias):
    three = functional.pad(logits, (0, 0, 0, 0, 1, 0))
    entropy = functional.cross_entropy(three, truth.long() % 3, reduction="none").mean((1, 2))
    on, off = (logits - bias).sigmoid().unbind(1)
    guesses = guesses + (on - off) - (on - off).detach()
    wanted = functional.softshrink(window_sums(truth), 4).sign()
    ruling = functional.softshrink(window_sums(guesses), 2.5).clamp(-4, 4) / 4
    both, guessed, true = (x.sum((1, 2)) for x in ((ruling * wanted).relu(), ruling.abs(), wanted.abs()))
    return ENTROPY_WEIGHT * entropy + 1 - (both + 30) / (guessed + true - both + 30)


def plain_step(predictor, lanes, number):
    clips = [lanes._window(lane, number) for lane in range(LANES)]
    frames, age, sensed, inputs = (torch.from_numpy(np.stack(arrays, 1)) for arrays in zip(*clips, strict=True))
    (guess, *state), frames, total = (part.clone() for part in lanes.carried), frames.float(), 0
    for time in range(STEP_FRAMES):
        state = tuple(part * (age[time] > 0).view(-1, 1, 1, 1) for part in state)
        given = inputs[time].float()
        given[:, 0] += guess * ((sensed[time] == 0) & (age[time] > 0)).view(-1, 1, 1)
        logits, state, layers = predictor(given, state, sensed[time])
        guess = likeliest(logits, predictor.bias.item())
        total += (plain_losses(logits, guess, frames[time + 1], predictor.bias) * (age[time + 1] >= WARM_UP)).mean()
    return total / STEP_FRAMES + SPIKE_WEIGHT * sum(layer.mean() for layer in layers)


def lanes_of(shape):
    torch.manual_seed(0)
    predictor = Predictor(PredictorConfig(width=16, channels=(4, 6, 10), looks=True))
    predictor.bias.data.fill_(-1)
    predictor.decoder.head.bias.data += 1.25  # So that the untrained network guesses events.
    frames = scene_clip("varied64", 1)[..., : shape[0], : shape[1]]
    # Short sequences, so that lanes come to rest inside a step.
    draw = lambda rng, length: frames[rng.integers(40) :][: min(length, 11)]  # noqa: E731
    return predictor, Rollouts(predictor, draw, shape, LANES, 0, rollouts=0.7)


def step(number):
    return TrainingStep(number, 10, 0, Place(torch.device("cpu"), False, 0, 1))


@pytest.mark.parametrize("shape", [(32, 48), (19, 25), (3, 5)])
def test_a_training_step_has_autograds_gradients(shape):
    predictor, lanes = lanes_of(shape)
    for number in range(2):
        plain, ours = plain_step(predictor, lanes, number), lanes.loss(step(number))
        torch.testing.assert_close(ours, plain)
        found, wanted = (torch.autograd.grad(0.7 * loss, list(predictor.parameters())) for loss in (ours, plain))
        for (name, _), mine, theirs in zip(predictor.named_parameters(), found, wanted, strict=True):
            assert (mine - theirs).norm() <= 1e-4 * theirs.norm() + 1e-9, name
            assert theirs.any() or shape == (3, 5), name


def test_threads_that_share_the_lanes_give_the_same_gradients(monkeypatch):
    monkeypatch.setattr("spikeport.models.predictor.rollouts._WORK_A_THREAD", 1)
    with torch_threads(2):
        predictor, lanes = lanes_of((32, 48))
    for number in range(2):
        plain, ours = plain_step(predictor, lanes, number), lanes.loss(step(number))
        assert type(ours.grad_fn).__name__ == "_SolvedBackward"
        torch.testing.assert_close(ours, plain)
        found, wanted = (torch.autograd.grad(0.7 * loss, list(predictor.parameters())) for loss in (ours, plain))
        assert all((mine - theirs).norm() <= 1e-4 * theirs.norm() for mine, theirs in zip(found, wanted, strict=True))


def test_bfloat16_gradients_are_near_autograds():
    predictor, lanes = lanes_of((32, 48))
    in_float32 = predictor.register_forward_hook(lambda _, __, out: (out[0].float(), *out[1:]))
    with torch.autocast("cpu", torch.bfloat16), in_float32:
        plain = plain_step(predictor, lanes, 0)
    with torch.autocast("cpu", torch.bfloat16):
        ours = lanes.loss(step(0))
    found, wanted = (torch.autograd.grad(loss, list(predictor.parameters())) for loss in (ours, plain))
    for (name, _), mine, theirs in zip(predictor.named_parameters(), found, wanted, strict=True):
        assert (mine - theirs).norm() <= 0.05 * theirs.norm(), name


def test_huge_log_odds_have_a_finite_loss_that_pulls_them_back():
    logits = torch.tensor([-1e4, 1e4]).view(1, 2, 1, 1).repeat(1, 1, 4, 4).requires_grad_()
    loss = frames_loss(logits, -torch.ones(1, 4, 4), torch.ones(1, 4, 4), torch.zeros(()), torch.ones(1))
    (gradient,) = torch.autograd.grad(loss, logits)
    assert loss.isfinite() and (gradient[0, 0] < 0).all() and (gradient[0, 1] > 0).all()


def test_the_soft_esim4_follows_the_true_one():
    frames, unused = scene_frames("balls64", 0), np.empty(64 * 64, np.float32)
    guesses = np.stack([np.roll(frame, number % 5, 1) for number, frame in enumerate(frames)])
    soft = [soft_esim4(a.ravel(), b.ravel(), 64, 1.0, unused) for a, b in zip(guesses, frames, strict=True)]
    assert np.corrcoef(soft, esim_each(guesses, frames))[0, 1] > 0.97
