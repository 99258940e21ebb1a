"""One tick of a tile of `LANES` neurons. Both kernels are built on it."""

from typing import Any

from spikeport.core.kernels.jit import inlined
from spikeport.core.kernels.lanes import at, bit_count, bits, load, store
from spikeport.hw.loihi.fast.neuron import step


@inlined
def resets(neuron: Any, tick: int) -> bool:
    return neuron.reset_interval > 0 and (tick - neuron.reset_offset) % neuron.reset_interval == 0


@inlined
def fill(array: Any, first: int, stop: int, value: int) -> None:
    for i in range(first, stop):
        array[at(i)] = value


@inlined
def step_tile(neuron: Any, u: Any, v: Any, place: int, synaptic: Any, bias: Any) -> tuple[int, bool, int, int]:
    """Returns a bit for each neuron that fired, whether the tile stays awake, the overflows and the active neurons."""
    current, outcome = step_voltages(neuron, load(u, place), v, place, synaptic, bias)
    store(u, place, current)
    return outcome


@inlined
def step_voltages(neuron: Any, old_u: Any, v: Any, place: int, synaptic: Any, bias: Any) -> Any:
    """`step_tile`, but the caller keeps the current, which is returned first.

    Once a tick without input changes nothing, no later one would.
    """
    old_v = load(v, place)
    new_u, new_v, cleared, overflows = step(neuron, old_u, old_v, synaptic, bias)
    fired = bits(cleared) if neuron.fires else 0
    store(v, place, new_v)
    changed = ((old_u ^ new_u) | (old_v ^ new_v) | synaptic) != 0
    active = bit_count(bits((old_v | new_u | bias) != 0))
    return new_u, (fired, (bits(changed) | fired | overflows) != 0, overflows, active)
