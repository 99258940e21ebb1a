"""The patches and windows of all projections into one population, as the few flat arrays that a kernel takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spikeport.core.errors import LimitError
from spikeport.core.kernels.jit import divisor
from spikeport.core.kernels.lanes import LANES, aligned_zeros
from spikeport.hw.graph import Conv, Dense
from spikeport.hw.loihi.fast.boxes import box_of
from spikeport.hw.loihi.fast.patches import Patches, dense_patches, patches
from spikeport.hw.loihi.fast.raster import Layout
from spikeport.hw.loihi.fast.windows import WINDOW, windows


def record_type(*names: str, dtype: DTypeLike = np.int32) -> np.dtype[Any]:
    return np.dtype([(name, dtype) for name in names])


ROUTE = record_type(
    *("first_word", "height", "line_bits", "line_words", "line_factor", "line_shift"),
    *("stride", "padding", "span"),
    *("group_shift", "lines", "groups", "skipped", "patch_rows", "delays"),
    *("windows", "window_count", "window_group", "period", "advance", "last_lanes", "busy_from"),
    *("box_reach", "box_step", "box_weight", "box_centre"),
    dtype=np.int64,
)
"""One projection: its source, its kernel, its patches, and its windows or its box.

Target row `y` hears `span` rows of the source from `y * stride - padding`. A patch's group has `2 ** group_shift` bits.
`lines`, `groups`, `skipped` and `windows` are where its own begin in `Wiring`. `delays` leads from a place in
`Wiring.weights` to the delay of that weight; it is 0 if there are none. `last_lanes` has a bit for each neuron of a
row's last tile. Windows or the box are quicker once 256 words have `busy_from` busy groups."""

LINE = record_type("patch", "row")
"""A line of a source: the number of its first patch, and the target's row at which its patches begin."""

GROUP = record_type("patch", "tile", "pieces", "across")
"""A group of a line: what it adds to the number of a patch, the first tile that it reaches in a row, where its pieces
begin, and how many there are for each row."""

PATCH = np.dtype([("weights", np.int32), ("top", np.uint16), ("bottom", np.uint16)])
"""Where a patch begins in `Wiring.weights`, and the rows outside which it is zero."""

PIECE = record_type("tile", "weights", "lanes")
"""The part of a patch that lands on one tile: what it adds to the tile and to the place of the weights, and a bit for
each lane that it reaches. A group's pieces go row by row, and end in one whose tile is past them all."""

_GROUP_COST, _PIECE_COST, _TILE_COST = 20, 3, 4
"""The time that a busy group, each of its pieces, and a tile that gathers take, in a window's look-ups."""


class Wiring(NamedTuple):
    routes: np.ndarray
    lines: np.ndarray
    groups: np.ndarray
    patches: np.ndarray
    skipped: np.ndarray
    """For each row of a route's patches, how many before it have weights. Only those have pieces."""
    pieces: np.ndarray
    windows: np.ndarray
    weights: np.ndarray


def wire(projections: Sequence[tuple[Conv | Dense, Layout]], target: Layout) -> Wiring:
    """Each projection comes with the layout of its source."""
    routes = np.zeros(len(projections), ROUTE)
    parts = [[np.empty(0, kind)] for kind in (LINE, GROUP, PATCH, np.int32, PIECE, WINDOW)]
    lines, groups, boxes, skipped, pieces, runs = parts
    # A run is read in whole tiles, which may begin before it and end after it.
    weights = [margin := np.zeros(LANES, np.int16)]
    for route, (projection, source) in zip(routes, projections, strict=True):
        own = patches(projection, source)
        _, phases, patterns, rows, run = own.table.shape
        route["first_word"], route["height"], route["line_bits"] = source.first, source.image[1], source.line
        route["line_words"], (route["line_factor"], route["line_shift"]) = source.line_words, divisor(source.line_words)
        route["group_shift"], route["span"], route["patch_rows"] = own.group.bit_length() - 1, source.image[1], rows
        route["lines"], route["groups"], route["skipped"] = _size(lines), _size(groups), _size(skipped)
        lines.append(records(LINE, _size(boxes) + own.kinds * phases * patterns, own.tops))
        used = own.table.reshape(-1, rows, run).any(axis=2)
        skipped.append(np.append(0, used.any(axis=0).cumsum()).astype(np.int32))
        tile, first, across, cut = _cut(own, target, np.flatnonzero(used.any(axis=0)))
        groups.append(records(GROUP, own.phases * patterns - (own.group == 1), tile, _size(pieces) + first, across))
        pieces.append(cut)
        boxes.append(records(PATCH, _size(weights) + np.arange(len(used)) * rows * run, *_extent(used)))
        weights.append(own.table.ravel())
        if isinstance(projection, Dense) and projection.delay is not None:
            route["delays"] = own.table.size
            weights.append(dense_patches(projection.delay, source, 1).table.ravel())
        weights.append(margin[: -_size(weights) % LANES])
        if isinstance(projection, Dense):
            continue
        route["stride"], route["padding"] = projection.stride[0], projection.padding[0]
        route["span"] = (projection.weight.shape[2] - 1) * projection.dilation[0] + 1
        if box := box_of(projection):
            route["box_reach"], route["box_step"], route["box_weight"], route["box_centre"] = box
            a_tile: float = 2 * box.reach
        elif heard := windows(projection, target):
            route["windows"], route["window_count"], a_tile = _size(runs), len(heard.windows), heard.cost
            route["window_group"], route["period"], route["advance"] = heard.group, heard.period, heard.advance
            heard.windows["weights"] += _size(weights)
            runs.append(heard.windows)
            weights.append(heard.table)
        else:
            continue
        route["last_lanes"] = (1 << LANES - -target.line % LANES) - 1
        a_group = _GROUP_COST + _PIECE_COST * across.mean() * used.sum() / max(used.any(axis=1).sum(), 1)
        route["busy_from"] = 256 * target.words * (_TILE_COST + a_tile) / (a_group * source.words)
    if _size(weights) >= 2**31 - LANES:
        raise LimitError(f"layer {projections[0][0].target}: its kernels span too many weights; use smaller ones")
    joined = np.concatenate([*weights, margin], out=aligned_zeros(_size(weights) + LANES, np.int16))
    return Wiring._make([routes, *map(np.concatenate, parts), joined])


def _cut(own: Patches, target: Layout, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each group's first tile, first piece and pieces a row, and the pieces. Groups that lie alike share them.

    `rows` are those of the patches that have weights.
    """
    run = own.table.shape[4]
    left, right = (edge[own.phases] + own.lefts for edge in _extent(own.table.any(axis=(0, 2, 3))))
    # Out to whole tiles, so that a few zero weights do not set a pixel's channels apart.
    left, right = np.maximum(left & -LANES, own.lefts), np.minimum(right + -right % LANES, own.lefts + run)
    left, right = left.clip(0), right.clip(None, target.line)
    tile = left // LANES
    ways = np.stack([own.lefts, left, right], axis=1) - tile[:, None] * LANES
    ways[right <= left] = 0
    _, firsts, way = np.unique(ways.view("V24").ravel(), return_index=True, return_inverse=True)
    origin, left, right = ways[firsts].T
    across = -(-right // LANES)
    counts = across * len(rows) + 1
    begins = np.cumsum(counts) - counts
    of = np.repeat(np.arange(len(counts)), counts)
    row, column = np.divmod(np.arange(counts.sum()) - begins[of], across[of].clip(1))
    row = np.append(rows, 0)[row]
    low, high = ((edge[of] - column * LANES).clip(0, LANES) for edge in (left, right))
    weights = row * run + column * LANES - origin[of]
    pieces = records(PIECE, row * target.line_words + column, weights, (1 << high) - (1 << low))
    pieces["tile"][begins + counts - 1] = 2**31 - 1
    return tile, begins[way], across[way], pieces


def _extent(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the place of its first flag and the one after its last. Both are 0 where there is none."""
    return flags.argmax(axis=1), (flags.shape[1] - flags[:, ::-1].argmax(axis=1)) * flags.any(axis=1)


def records(kind: np.dtype[Any], *columns: np.ndarray) -> np.ndarray:
    records = np.empty(len(columns[0]), kind)
    for name, column in zip(kind.names or (), columns, strict=True):
        records[name] = column
    return records


def _size(parts: list[np.ndarray]) -> int:
    return sum(map(len, parts))
