"""A graph's projections as the graded kernel's links, and the tables that those point into."""

import math
from typing import Any

import numpy as np

from spikeport.core.kernels.jit import divisor
from spikeport.core.kernels.lanes import LANES, aligned_zeros
from spikeport.core.kernels.products import EIGHT, QUAD, dot_lanes
from spikeport.core.spikes import Shape
from spikeport.hw.graph import Conv, Dense, OneToOne, Projection
from spikeport.hw.loihi.fast.graded import kernel
from spikeport.hw.loihi.fast.graded.delivery import BLOCK
from spikeport.hw.loihi.fast.patches import axes, spread_taps
from spikeport.hw.loihi.fast.raster import Layout
from spikeport.hw.loihi.fast.windows import Hearing
from spikeport.hw.loihi.fast.wiring import record_type, records

_SOURCE_FIELDS = ("channels", "width", "by_channels", "channels_shift", "by_width", "width_shift", "downs", "acrosses")
LINK = record_type(
    *("kind", "source", "first", "delay"),
    *("factors", "factor_mask", "shift", "spare"),
    *(*_SOURCE_FIELDS, "weights", "patches", "rows", "run", "line", "height", "delays"),
    *("sweeps_from", "sweeps", "sweep_count", "stride_y", "stride_x"),
    *("dots_from", "phases", "phase_count", "image", "pitch", "source_height"),
    dtype=np.int64,
)
"""A projection, or those of a dense one's synapses that have one delay. `first` is the target's first tile.

One to one, a neuron's factor is at its place and `factor_mask`. A lone source's value fills the tile `spare`.

A source's channel has `patches` weights. A patch has `rows` runs of `run`, for a target of `height` lines of `line`.
`downs` and `acrosses` are where the landings of the source's rows and columns begin. `delays` leads from a weight to
its delay, or is 0.

With more spikes than `sweeps_from` or `dots_from`, that way is the quicker. The source's bytes begin at `image`, in
lines that are `pitch` apart."""

LANDING = record_type("weights", "first", dtype=np.int64)
"""What a source's row or column adds to the place of its patch, and where in the target that patch begins."""
SWEEP = record_type("source", "target", "factors", "rows", "columns", dtype=np.int64)
"""One tap for eight channels: its first neurons, its weights, and the pixels for which it lies inside the source."""
PHASE = record_type("taps", "tap_count", "factors", "spots", "spot_count", dtype=np.int64)
"""The tiles that begin at one channel. Each tap leads from a spot to four bytes, and has a tile of factors."""
SPOT = record_type("source", "target", "lanes", dtype=np.int64)
"""A tile of a target's line: where its bytes begin, its first neuron, and a bit for each neuron that it has."""

_NEVER = 2**62
_SPIKE_COST, _RUN_COST, _TILE_COST = 25, 5, 4
_SWEEP_COST, _UNEVEN_SWEEP_COST = 2, 10
_DOT_COSTS = {16: 1, 8: 2, 0: 10}
"""In the CPU's cycles. The last are by the lanes of its dot product."""
_MOST_QUADS = 2**15
"""Their weights take 4 MiB."""


def channels_last(values: np.ndarray) -> np.ndarray:
    """A layer's values, flat and in the kernel's order."""
    return values.reshape(len(values), -1).T.ravel()


class _Table:
    def __init__(self, dtype: Any) -> None:
        self._dtype, self._parts, self._size = dtype, [np.empty(0, dtype)], 0

    def add(self, part: np.ndarray) -> int:
        """Returns where it begins."""
        self._parts.append(part)
        self._size += len(part)
        return self._size - len(part)

    def joined(self) -> np.ndarray:
        return np.concatenate(self._parts, dtype=self._dtype)

    def tiled(self) -> np.ndarray:
        """With room to read a whole tile from any item."""
        joined = aligned_zeros(self._size + LANES, self._dtype)
        np.concatenate(self._parts, out=joined[: self._size])
        return joined


class LinkTables:
    """Gathers the tables of one projection after another."""

    def __init__(self) -> None:
        self._weights, self._factors, self._taps = _Table(np.int16), _Table(np.int32), _Table(np.int64)
        self._landings, self._sweeps, self._phases, self._spots = map(_Table, (LANDING, SWEEP, PHASE, SPOT))
        self.image_bytes = 0

    def arrays(self) -> tuple[np.ndarray, ...]:
        others = (self._landings, self._sweeps, self._phases, self._taps, self._spots)
        return self._weights.tiled(), self._factors.tiled(), *(table.joined() for table in others)

    def add(self, link: Projection, source: Shape, target: Shape, first: int) -> dict[str, int]:
        """Returns its fields of `LINK`. `first` is the target's first tile."""
        if isinstance(link, OneToOne):
            return self._one_to_one(link, source, target)
        fields = self._patches(link, source, target) | {"first": first, "sweeps_from": _NEVER, "dots_from": _NEVER}
        if isinstance(link, Conv):
            a_spike, cost = _SPIKE_COST + _RUN_COST * fields["rows"] * -(-fields["run"] // LANES), math.inf
            if link.groups == source[0] == target[0]:
                cost = self._add_sweeps(link, source, target, first * LANES, fields)
                fields["sweeps_from"] = cost // a_spike
            if dots_cost := self._add_dots(link, source, target, first * LANES, fields, cost):
                fields["dots_from"] = dots_cost // a_spike
        return fields

    def _one_to_one(self, link: OneToOne, source: Shape, target: Shape) -> dict[str, int]:
        """Factors that repeat after a power of two are stored once."""
        size, neurons = link.weight.size, math.prod(target)
        period = max(size, LANES) if link.weight.ndim < 2 and not size & size - 1 else -(-neurons // LANES) * LANES
        factors = np.resize(channels_last(link.weight) if link.weight.ndim > 1 else link.weight, period)
        return {
            "kind": kernel.ONE_TO_ONE if source == target else kernel.ONE_TO_ALL,
            "factors": self._factors.add(factors.astype(np.int32) << max(link.exponent, 0)),
            "factor_mask": period - 1 if period < neurons else -1,
            "shift": max(-link.exponent, 0),
        }

    def _patches(self, link: Conv | Dense, source: Shape, target: Shape) -> dict[str, int]:
        if isinstance(link, Dense):
            matrices = [link.weight] if link.delay is None else [link.weight, link.delay]
            table = np.stack([np.moveaxis(each.T.reshape(*source, -1), 0, -2) for each in matrices])
            image, rows, run, landings = (math.prod(source), 1, 1), 1, len(link.weight), [np.zeros(1, LANDING)] * 2
            fields = {"patches": run, "line": run, "height": 1, "delays": link.weight.size * (len(matrices) - 1)}
        else:
            y, x = axes(link)
            table = spread_taps(link, y, x).transpose(0, 1, 3, 2, 4, 5)
            image, rows, run, landings = source, y.slots, x.slots * target[0], []  # type: ignore[assignment]
            for axis, side, patch, step in (
                (y, source[1], x.stride * rows * run, 1),
                (x, source[2], rows * run, target[0]),
            ):
                phase, first = axis.landing(np.arange(side))
                landings.append(records(LANDING, phase * patch, first * step))
            fields = {"patches": table[0].size, "line": target[0] * target[2], "height": target[1]}
        sizes = (image[0], image[2], *divisor(image[0]), *divisor(image[2]), *map(self._landings.add, landings))
        fields |= {"weights": self._weights.add(table.ravel()), "rows": rows, "run": run}
        return dict(zip(_SOURCE_FIELDS, sizes, strict=True)) | fields

    def _add_sweeps(self, conv: Conv, source: Shape, target: Shape, first: int, fields: dict[str, int]) -> int:
        """Adds to `fields`, and returns the cost of a tick."""
        channels, taps = source[0], np.argwhere(conv.weight.any(axis=(0, 1)))
        offsets = taps * conv.dilation - conv.padding
        low = np.maximum(-(offsets // conv.stride), 0)
        sides = np.maximum(np.minimum(-((offsets - source[1:]) // conv.stride), target[1:]) - low, 0)
        factors = np.zeros((len(taps), -(-channels // LANES) * LANES), np.int32)
        factors[:, :channels] = conv.weight[:, 0, taps[:, 0], taps[:, 1]].T
        begins = (
            (low * conv.stride + offsets) @ (source[2] * channels, channels),
            low @ (target[2] * channels, channels) + first,
            np.arange(len(taps)) * factors.shape[1] + self._factors.add(factors.ravel()),
        )
        eights = np.arange(0, channels, EIGHT)
        columns = *(np.add.outer(each, eights).ravel() for each in begins), *sides.repeat(len(eights), axis=0).T
        fields |= {"sweeps": self._sweeps.add(records(SWEEP, *columns)), "sweep_count": len(columns[0])}
        fields["stride_y"], fields["stride_x"] = conv.stride
        return int(sides.prod(axis=1).sum()) * len(eights) * (_UNEVEN_SWEEP_COST if channels % EIGHT else _SWEEP_COST)

    def _add_dots(
        self, conv: Conv, source: Shape, target: Shape, first: int, fields: dict[str, int], rival: float
    ) -> int | None:
        """The same, unless a tick would cost more than `rival`, or the weights would not stay in cache."""
        layout, (channels, height, width), (top, left) = Layout(target), source, conv.padding
        heard, pitch = Hearing(conv, layout), (width + 2 * left) * channels
        a_tile = _DOT_COSTS[dot_lanes()] * heard.groups(QUAD) // len(heard.firsts) + _TILE_COST
        cost = layout.words * a_tile + _TILE_COST * Layout(source).words
        if cost > rival or heard.groups(QUAD) > _MOST_QUADS:
            return None
        phases, y = [], np.arange(target[1])[:, None]
        for tile, begin in enumerate(heard.firsts + left * channels):
            # A conv's weights are even, so their halves fit a byte.
            halves = (heard.weights(tile, QUAD) >> 1).astype(np.int8)
            quads = np.ascontiguousarray(halves.reshape(len(halves), -1, QUAD, LANES).swapaxes(2, 3)).view(np.int32)
            rows, places = np.nonzero(quads.any(axis=(2, 3)))
            tiles = np.arange(tile, layout.line_words, heard.period)
            spots = np.zeros(-(-len(y) * len(tiles) // BLOCK) * BLOCK, SPOT)
            own = spots[: len(y) * len(tiles)].reshape(len(y), -1)
            own["source"] = self.image_bytes + y * conv.stride[0] * pitch + tiles // heard.period * heard.advance
            own["target"] = first + y * layout.line + tiles * LANES
            own["lanes"] = (1 << np.minimum(layout.line - tiles * LANES, LANES)) - 1
            taps = self._taps.add(begin + rows * conv.dilation[0] * pitch + places * QUAD)
            factors = self._factors.add(quads[rows, places].ravel())
            phases.append((taps, len(rows), factors, self._spots.add(spots), len(spots)))
        fields |= {"phases": self._phases.add(np.array(phases, PHASE)), "phase_count": len(phases)}
        fields |= {"image": self.image_bytes + top * pitch + left * channels, "pitch": pitch, "source_height": height}
        # The last tile of a line may hear past its end.
        self.image_bytes += (height + 2 * top) * pitch + int(heard.lengths.max()) + QUAD + LANES
        return cost
