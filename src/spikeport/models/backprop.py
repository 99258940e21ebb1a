"""The spiking predictor's gradients over a run of frames, with each layer taken for all frames at once.

A roll-out must go forward a frame at a time, since a prediction may be the next input. But no gradient passes through
a prediction, so on the way back only the membranes and the decoder's memory tie one frame to the next. Autograd cannot
know that, and its many small calls cost more than their arithmetic. A change to the decoder's layers must be made here
too; the tests hold the two against each other.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spikeport.models.neurons import lif_gradients
from spikeport.models.predictor import Predictor

_aten: Any = torch.ops.aten


class Tape:
    """What the layers were given, frame by frame. Run the predictor inside `recording`, then call `attach`."""

    def __init__(self, predictor: Predictor, weights: Sequence[Tensor], kept: Sequence[Tensor | None]) -> None:
        """`weights` are the encoder's. `kept` has, for each frame, what the state was multiplied by before it."""
        self._encoder, self._decoder, self._weights, self._kept = predictor.encoder, predictor.decoder, weights, kept
        self._given: dict[nn.Module, list[tuple[Tensor, ...]]] = defaultdict(list)
        self._gave: dict[nn.Module, list[Any]] = defaultdict(list)
        self._kernels: dict[nn.Module, Tensor] = {}
        self._found: dict[Tensor, Tensor] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        convs = [layer for layer in self._decoder.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]
        self._kernels = {conv: conv.weight.detach().to(self._weights[0].dtype) for conv in convs}
        with torch.no_grad(), ExitStack() as hooks:
            for layer in (self._encoder, *self._encoder.neurons, *convs):
                hooks.enter_context(layer.register_forward_pre_hook(lambda at, given: self._given[at].append(given)))
            for layer in (self._encoder, self._decoder.write, self._decoder.update):
                hooks.enter_context(layer.register_forward_hook(lambda at, _, gave: self._gave[at].append(gave)))
            yield

    def attach(self, logits: Tensor, activity: Tensor) -> tuple[Tensor, Tensor]:
        """The same values, with gradients. `activity` is the sum of each layer's mean spikes in the last frame."""
        return _Attach.apply(self, logits, activity, *self.learned())

    def learned(self) -> list[Tensor]:
        return [*self._weights, *self._decoder.parameters()]

    def gradients(self, logits: Tensor, activity: Tensor) -> list[Tensor]:
        """Those of `learned`, from those of the log odds (frames, N, 2, H, W) and of the activity."""
        decoder, found = self._decoder, self._found
        height, width = self._given[self._encoder][0][0].shape[2:]
        if logits.shape[3:] != (height, width):
            logits = functional.pad(logits, (0, width - logits.shape[4], 0, height - logits.shape[3]))
        # One copy that undoes the shuffle and puts the channels last, four values at a time.
        fours = logits.contiguous().view(torch.int64 if logits.element_size() == 2 else torch.complex128)
        cells = fours.view(-1, 2, height // 4, 4, width // 4).permute(0, 2, 4, 1, 3).contiguous().view(logits.dtype)
        y = self._back(decoder.head, cells.flatten(3).permute(0, 3, 1, 2).mul_(2), after_relu=True)
        skips = self._back(decoder.refine, y, after_relu=True)
        entered, third = self._through_memory(self._back(decoder.up, skips))
        skips += self._back(decoder.down, entered, after_relu=True)
        self._through_encoder(
            [self._back(decoder.skip1, skips), self._back(decoder.skip2, skips)[:, :-1], third], activity
        )
        return [found.pop(tensor) for tensor in self.learned()]

    def _through_memory(self, out: Tensor) -> tuple[Tensor, Tensor]:
        """From the gradient of the blocks' output, those of their input and of the third layer's spikes."""
        decoder, frames = self._decoder, len(self._kept)
        memories = slice(-1 - out.shape[1], -1)
        gradients: dict[nn.Module, list[Tensor]] = defaultdict(list)

        def back(conv: Any, gradient: Tensor) -> Tensor:
            gradients[conv].append(gradient)
            return _conv_back(conv, gradient, self._given[conv][time][0], self._kernels[conv], (True, False, False))[0]

        memory, thirds = None, []
        for time, x in reversed(list(enumerate(out.chunk(frames)))):
            if memory is not None:
                update, write = self._gave[decoder.update][time].sigmoid_(), self._gave[decoder.write][time].tanh_()
                change = (write - self._given[decoder.enter][time][0][:, memories]).mul_(memory)
                written = memory * update
                x += back(decoder.update, _aten.sigmoid_backward(change, update))
                x += back(decoder.write, _aten.tanh_backward(written, write))
                memory -= written
            for first, _, second in reversed(decoder.blocks):
                inner = _aten.threshold_backward(back(second, x), self._given[second][time][0], 0)
                x = back(first, inner).add_(x)
            joined = back(decoder.enter, x)
            thirds.append(joined[:, : memories.start])
            memory = joined[:, memories].clone() if memory is None else memory.add_(joined[:, memories])
            if (kept := self._kept[time]) is not None:
                memory *= kept
        whole = {conv: torch.cat(each[::-1]) for conv, each in gradients.items()}
        for conv, gradient in whole.items():
            # The memory that the last frame leaves has no gradient, so its two layers have one frame less.
            del self._given[conv][len(gradients[conv]) :]
            self._back(conv, gradient, to_input=False)
        return whole[decoder.enter], torch.cat(thirds[::-1])

    def _through_encoder(self, spikes: list[Tensor], activity: Tensor) -> None:
        encoder, above = self._encoder, None
        fired = [layers for layers, _ in self._gave.pop(encoder)]
        for depth in reversed(range(len(spikes))):
            total = spikes.pop() if above is None else above.add_(spikes.pop())
            total = total.contiguous(memory_format=torch.channels_last)
            each, neurons = total.chunk(len(fired)), encoder.neurons[depth]
            each[-1].add_(activity / each[-1].numel())
            lif_gradients(each, self._given.pop(neurons), self._kept, neurons.decay, neurons.threshold)
            x = torch.cat([layers[depth - 1] for layers in fired] if depth else [x for x, *_ in self._given[encoder]])
            weight = self._weights[depth]
            above, self._found[weight], _ = _conv_back(encoder.convs[depth], total, x, weight, (depth > 0, True, False))

    def _back(self, conv: Any, gradient: Tensor, *, after_relu: bool = False, to_input: bool = True) -> Tensor:
        """Find the gradients of a layer's parameters over all frames, and return that of its input."""
        x = torch.cat([given[0] for given in self._given.pop(conv)])
        wanted = to_input, True, conv.bias is not None
        below, self._found[conv.weight], bias = _conv_back(conv, gradient, x, self._kernels[conv], wanted)
        if conv.bias is not None:
            self._found[conv.bias] = bias
        return _aten.threshold_backward.grad_input(below, x, 0, grad_input=below) if after_relu else below


def _conv_back(conv: Any, gradient: Tensor, x: Tensor, kernel: Tensor, wanted: Sequence[bool]) -> tuple[Tensor, ...]:
    """The gradients of the input, the kernel and the bias, as far as they are `wanted`."""
    shape = conv.stride, conv.padding, conv.dilation, conv.transposed, conv.output_padding, conv.groups
    return _aten.convolution_backward.default(gradient, x, kernel, [conv.out_channels], *shape, wanted)


class _Attach(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tape: Tape, logits: Tensor, activity: Tensor, *learned: Tensor) -> tuple[Tensor, Tensor]:
        context.tape = tape
        return logits, activity

    @staticmethod
    def backward(context: Any, logits: Tensor, activity: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *context.tape.gradients(logits, activity)
