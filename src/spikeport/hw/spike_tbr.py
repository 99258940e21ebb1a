"""Spike-TBR's neurons as a chip graph: a chain of conv layers, from a slice's active pixels to its spikes."""

from functools import lru_cache
from typing import Annotated, Any, Literal, TypedDict, get_args

import numpy as np
from pydantic import Field, model_validator

from spikeport.core.errors import InputError, LimitError, warn
from spikeport.core.files import PathLike
from spikeport.core.formats.toml import read_toml
from spikeport.core.options import Option
from spikeport.core.record import Record
from spikeport.core.units import MAX_SIDE, Size, format_duration, parse_duration, parse_size
from spikeport.hw.graph import Conv, Graph, Input, Population
from spikeport.hw.loihi import adaptive, surround
from spikeport.hw.loihi.arithmetic import MAX_DECAY, SCALE_BITS, dv_keeping, kept, round_weights
from spikeport.hw.loihi.rounding import decay_error, quantise
from spikeport.hw.quantisation import Quantisation
from spikeport.hw.targets import get_target
from spikeport.sim.backend import Backend

PaperNeuron = Literal["tbr", "lif", "reclif", "lrlif", "plif"]
NeuronName = Literal["surround", "adaptive", PaperNeuron, "support"]
PAPER_NEURONS, NEURONS = get_args(PaperNeuron), get_args(NeuronName)
DEFAULT_NEURON = "surround"
DEFAULT_BETA = {"lif": 0.5, "reclif": 0.5, "lrlif": 0.5, "plif": 0.5, "support": 0.7}
"""The neurons that take a beta."""
DEFAULT_SLICE_US = 2500
DEFAULT_BITS = 8
MAX_BITS = 32
MAX_SLICE_US = 60_000_000

INPUT, OUTPUT = "events", "spikes"
UNIT = 200
"""The chip weight that stands for 1."""
THRESHOLD = 1.1
SUPPORT_THRESHOLD = 3.0

Kernel = tuple[tuple[int, ...], ...]
Coordinate = Annotated[int, Field(ge=0, lt=MAX_SIDE)]


class EncoderLayer(Record):
    """One conv layer in the chip's integers. It keeps the sensor's size, with zeros beyond the edges."""

    weight: tuple[tuple[Kernel, ...], ...]
    """(out, in, height, width), with odd sides."""
    dilation: int = Field(default=1, ge=1)
    du: int = MAX_DECAY
    dv: int
    vth: int
    bias: int | tuple[int, ...] = 0
    """For all channels, or for each."""
    bias_exp: int = 0
    feedback: int = 0
    """The weight from each neuron's spike to itself."""

    @property
    def in_floats(self) -> tuple[float, float, np.ndarray]:
        """The shares of the current and of the potential that a tick keeps, and the bias in units of a weight."""
        return kept(self.du + 1), kept(self.dv), np.array(self.bias) * 2.0 ** (self.bias_exp - SCALE_BITS)


class Encoder(Record):
    """All that turns events into frames. `layers` holds the real parameters; the fields before it only name them."""

    neuron: str
    beta: float | None = None
    threshold: float | None = None
    slice_us: int = Field(default=DEFAULT_SLICE_US, ge=1, le=MAX_SLICE_US)
    bits: int = Field(default=DEFAULT_BITS, ge=1, le=MAX_BITS)
    masked: tuple[tuple[Coordinate, Coordinate], ...] = ()
    """Hot pixels, as (x, y). The host drops their events."""
    masked_size: Size | None = None
    """The size of the picture in which they were found."""
    layers: tuple[EncoderLayer, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_layers(self) -> "Encoder":
        if self.graph(Size(1, 1)).shapes[OUTPUT][0] != 1:
            raise ValueError("the last layer must have one channel")
        return self

    @property
    def frame_us(self) -> int:
        return self.slice_us * self.bits

    @property
    def dtype(self) -> np.dtype[Any]:
        """The smallest unsigned integer that holds a code."""
        return np.min_scalar_type(2**self.bits - 1)

    def graph(self, size: Size) -> Graph:
        """The chip graph, from the input "events" to the output "spikes". A tick is a slice."""
        names = [INPUT, *(f"hidden{number}" for number in range(1, len(self.layers))), OUTPUT]
        populations, projections = [], []
        for source, name, layer in zip(names, names[1:], self.layers, strict=False):
            weight = np.array(layer.weight)
            if weight.ndim != 4 or not all(side % 2 for side in weight.shape[2:]):
                raise InputError(f"layer {name} needs kernels with odd sides")
            shape = (len(weight), *size.shape)
            bias = np.array(layer.bias)
            populations.append(Population(name, shape, layer.du, layer.dv, layer.vth, bias, bias_exp=layer.bias_exp))
            rows, columns = (side // 2 * layer.dilation for side in weight.shape[2:])
            projections.append(Conv(source, name, weight, padding=(rows, columns), dilation=(layer.dilation,) * 2))
            if layer.feedback:
                projections.append(Conv(name, name, np.full((shape[0], 1, 1, 1), layer.feedback), groups=shape[0]))
        return Graph((Input(INPUT, (1, *size.shape)),), tuple(populations), tuple(projections), (OUTPUT,))

    def simulator(self, size: Size) -> Backend:
        """That graph on `fast`."""
        return get_target(Graph.target).simulator(_shared_graph(self, size))

    def quantisation(self) -> tuple[Quantisation, ...]:
        """Its weights are the chip's own integers, so only its decay is rounded."""
        if self.beta is None:
            return ()
        last = self.layers[-1]
        error = decay_error(self.beta, last.du + 1 if self.neuron == "lrlif" else last.dv)
        return (quantise(OUTPUT, np.array(last.weight) / UNIT, UNIT, error)[1],)

    def masked_on(self, size: Size) -> tuple[tuple[int, int], ...]:
        """The hot pixels, unless the picture has another size, in which they would be other pixels."""
        if self.masked and self.masked_size not in (None, size):
            warn(
                f"the hot pixels were found at {self.masked_size}, so none is masked at {size}; "
                "give the same --sensor, --crop and --downsample as in tuning or training"
            )
            return ()
        return self.masked

    def with_beta(self, beta: float) -> "Encoder":
        """The same neuron with another decay, as when training has learned `plif`'s."""
        return self.model_copy(update={"beta": beta, "layers": neuron_layers(self.neuron, beta, self.threshold)})

    def summary(self) -> dict[str, Any]:
        shown = {
            "neuron": self.neuron,
            "beta": self.beta,
            "threshold": self.threshold,
            "slice": format_duration(self.slice_us),
            "bits": self.bits,
            "masked pixels": len(self.masked) or None,
        }
        return {key: value for key, value in shown.items() if value is not None}


_shared_graph = lru_cache(4)(Encoder.graph)
"""Simulators of one graph share its tables, which take longer to build than a short recording does to encode."""


def surround_layers(weights: surround.Weights = surround.FITTED) -> tuple[EncoderLayer, ...]:
    kernels, bias = surround.detector_kernels(weights).tolist(), (0, 0, weights.contrast_bias)
    return (
        EncoderLayer(weight=kernels, dv=weights.dv, vth=surround.VTH, bias=bias, bias_exp=SCALE_BITS),
        EncoderLayer(
            weight=surround.gate_kernels().tolist(), dilation=surround.STEP, dv=MAX_DECAY, vth=surround.GATE_VTH
        ),
    )


def _adaptive_layers() -> tuple[EncoderLayer, ...]:
    weights = adaptive.FITTED
    return (
        EncoderLayer(
            weight=adaptive.detector_kernels(weights).tolist(), du=weights.du, dv=weights.dv, vth=adaptive.VTH
        ),
        EncoderLayer(weight=adaptive.gate_kernels().tolist(), dv=MAX_DECAY, vth=adaptive.GATE_VTH),
    )


def neuron_layers(neuron: str, beta: float | None, threshold: float | None = None) -> tuple[EncoderLayer, ...]:
    """The chip's layers for a neuron of `NEURONS`."""
    weight, vth = ((((UNIT,),),),), round(UNIT * THRESHOLD)
    if neuron == "surround":
        return surround_layers()
    if neuron == "adaptive":
        return _adaptive_layers()
    if neuron == "tbr":
        return (EncoderLayer(weight=weight, dv=MAX_DECAY, vth=UNIT // 2),)
    if beta is None or not 0 <= beta <= 1:
        raise InputError(f"--beta {beta} is not the share of the membrane that a slice keeps; give 0 to 1, as 0.5")
    if neuron == "support":
        kernel = np.full((1, 1, 3, 3), UNIT // 2)
        kernel[0, 0, 1, 1] = UNIT
        # The chip fires above its threshold, so one step less lets a sum that equals ours fire.
        vth = round(UNIT * (threshold or SUPPORT_THRESHOLD)) - 1
        return (EncoderLayer(weight=kernel.tolist(), dv=dv_keeping(beta), vth=vth),)
    if neuron == "lrlif":
        if dv_keeping(beta) == 0:
            raise InputError(f"--beta {beta} has no leak, which lrlif needs on the chip; give 0.999 or less")
        # No spike resets the current, so it holds the membrane, and the voltage only mirrors it. The subtraction
        # comes a tick late, after the leak, hence the factor beta. The bias turns the chip's > into >=.
        feedback = -int(round_weights(np.float64(vth * beta)))
        return (EncoderLayer(weight=weight, du=dv_keeping(beta) - 1, dv=MAX_DECAY, vth=vth, bias=1, feedback=feedback),)
    return (EncoderLayer(weight=weight, dv=dv_keeping(beta), vth=vth, feedback=UNIT if neuron == "reclif" else 0),)


class Setting(Record):
    """An encoder in a user's words: the options, and the keys of the TOML file that `spikeport tune` writes."""

    neuron: str | None = None
    beta: float | None = None
    threshold: float | None = Field(default=None, ge=0.01, le=500)
    slice: str | None = None
    bits: int | None = None
    sensor: str | None = None
    masked: tuple[tuple[Coordinate, Coordinate], ...] = ()

    def encoder(self) -> Encoder:
        masked_size = None if self.sensor is None else parse_size(self.sensor, "sensor")
        values = _neuron(self.neuron, self.beta, self.threshold) | _timing(self.slice, self.bits)
        return Encoder(**values, masked=self.masked, masked_size=masked_size)


_GROUP = "Encoder"
Slice = Annotated[
    str | None, Option("The length of a slice. By default 2.5ms; training fits it to the data.", "TIME", _GROUP)
]
Bits = Annotated[int | None, Option("The slices in a frame. By default, 8.", "N", _GROUP)]


class EncoderOptions(TypedDict, total=False):
    """The arguments of `make_encoder`."""

    neuron: Annotated[NeuronName | None, Option("The encoder's neuron. By default, surround.", "NAME", _GROUP)]
    beta: Annotated[
        float | None, Option("The share of the membrane that a slice keeps. Alone, it picks lif.", "SHARE", _GROUP)
    ]
    slice: Slice
    bits: Bits
    setting: Annotated[
        PathLike | Encoder | None,
        Option("An encoder that `spikeport tune` wrote. The options above replace its values.", "FILE", _GROUP),
    ]


def make_encoder(
    neuron: str | None = None,
    beta: float | None = None,
    slice: str | None = None,
    bits: int | None = None,
    setting: PathLike | Encoder | None = None,
) -> Encoder:
    """An encoder from a user's options. Those that are given replace the values of `setting`, or the defaults."""
    if setting is None:
        return Encoder(**_neuron(neuron, beta, None), **_timing(slice, bits))
    base = setting if isinstance(setting, Encoder) else read_setting(setting)
    changes = _timing(slice, bits)
    if neuron not in (None, base.neuron):
        changes |= _neuron(neuron, beta, None)
    elif beta is not None:
        changes |= _neuron(base.neuron, beta, base.threshold)
    return base.model_copy(update=changes)


def read_setting(path: PathLike) -> Encoder:
    """The encoder in a file that `spikeport tune` wrote, or a person did."""
    setting = Setting.parse(read_toml(path), path)
    if not setting.model_fields_set:
        raise InputError(f"{path} sets nothing; give a file that `spikeport tune` wrote")
    try:
        return setting.encoder()
    except InputError as error:
        raise type(error)(f"{path}: {str(error).removeprefix('--')}") from None


def _neuron(neuron: str | None, beta: float | None, threshold: float | None) -> dict[str, Any]:
    if neuron is None:
        neuron = DEFAULT_NEURON if beta is None else "lif"
    if neuron not in NEURONS:
        raise InputError(f"--neuron {neuron!r} is unknown; choose from {', '.join(NEURONS)}")
    if neuron not in DEFAULT_BETA and beta is not None:
        warn(f"the {neuron} neuron has no beta, so --beta {beta} is not used")
        beta = None
    if neuron == "support":
        threshold = threshold or SUPPORT_THRESHOLD
    elif threshold is not None:
        raise InputError(f"threshold is for the support neuron, not for {neuron}; remove it")
    beta = DEFAULT_BETA.get(neuron) if beta is None else beta
    return {"neuron": neuron, "beta": beta, "threshold": threshold, "layers": neuron_layers(neuron, beta, threshold)}


def _timing(slice: str | None, bits: int | None) -> dict[str, Any]:
    values = {}
    if slice is not None:
        values["slice_us"] = parse_duration(slice, "--slice")
        if values["slice_us"] > MAX_SLICE_US:
            raise LimitError(f"--slice {slice} is past the limit of {format_duration(MAX_SLICE_US)}; shorten it")
    if bits is not None:
        if bits not in range(1, MAX_BITS + 1):
            raise InputError(f"--bits {bits} is not a number of slices that a code holds; give 1 to {MAX_BITS}")
        values["bits"] = int(bits)
    return values
