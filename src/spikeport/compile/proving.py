"""A float network as the bundle that agrees best with it, and with the proof of how well."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from typing_extensions import Unpack

from spikeport.bundle.store import Bundle
from spikeport.compile.importers.sources import GROUP, Candidates, SourceOptions, read_source
from spikeport.compile.network import NetworkOptions, as_bundle, class_names, step_of, tick_of
from spikeport.compile.settling import Settled, settle
from spikeport.core.errors import InputError, LimitError, warn
from spikeport.core.options import Option, pick
from spikeport.core.progress import say, track
from spikeport.core.units import MAX_SIDE, Size
from spikeport.events.recording import Recording
from spikeport.hw.target import Lowered
from spikeport.hw.targets import get_target
from spikeport.net.network import Net, NoSize
from spikeport.pipelines.imported.outcome import WORK, neurons_in, probing, run_chip, run_net
from spikeport.pipelines.imported.proof import CLOSE_RATES, ENOUGH, SYNTHETIC, Proof, keeps_rates
from spikeport.pipelines.imported.samples import Sample, samples_of, within
from spikeport.pipelines.imported.spec import GRAPH, NetworkEntry

DEARER = 0.02
"""The agreement that a lowering must gain to be worth more cores than the one before."""

AcceptLoss = Annotated[
    bool, Option("Write the bundle even if the chip strays from its source, or would stall.", group=GROUP)
]
Examples = Callable[[Size | None], list[Recording]]
"""Opens recordings. It is given the size that the network takes, if that is known."""


class Source(NamedTuple):
    """A network as it was settled, and what it was run on."""

    settled: Settled
    samples: list[Sample]
    synthetic: bool
    sensor: Size | None
    step_us: int
    notes: list[str]


class Attempt(NamedTuple):
    bundle: Bundle
    proof: Proof
    inexact: dict[str, tuple[str, str]]
    """By layer, what the lowering could not keep, and the cure."""
    overflow: str | None = None
    """Why the densest of the synthetic samples were left out."""


def open_source(
    source: Any, sensor: Size | None, examples: Examples | None, **options: Unpack[NetworkOptions]
) -> Source:
    def read(size: Size | None) -> Candidates:
        return read_source(source, size, tick_of(options), **pick(options, SourceOptions))

    try:
        candidates = read(sensor)
    except NoSize:
        if examples is None:
            raise
        candidates = read(sensor := examples(None)[0].size)
    net, (step_us, notes) = candidates.likely[0].net, step_of(options, candidates.likely[0].step_us)
    if examples is None:
        samples = probing(net, step_us)
    else:
        shape = net.input_shape
        recordings = examples(sensor or (Size(shape[2], shape[1]) if len(shape) == 3 else _line(shape[0])))
        if sensor is None and len(shape) == 1 and recordings[0].size == _line(shape[0]):
            sensor = recordings[0].size
        if len(shape) == 3 and recordings[0].size.shape != shape[1:]:
            # A network of convolutions alone runs at any size. Any other is refused where the events are counted.
            with suppress(InputError):
                candidates = read(recordings[0].size)
                net = candidates.likely[0].net
        ordered = get_target(options.get("target")).event_driven
        samples = within(samples_of(recordings, net.input_shape, step_us, ordered), WORK / neurons_in(net))
        if not any(sample.steps.count for sample in samples):
            raise InputError("the recordings have no events, so they show nothing; give typical ones")
    settled = settle(candidates, _entries(net, step_us, class_names(options), samples), samples)
    return Source(settled, samples, examples is None, sensor, step_us, notes + settled.notes)


def attempts(source: Source, **options: Unpack[NetworkOptions]) -> Iterator[Attempt]:
    """Each way onto the chip, the cheapest first."""
    imported, entry, target = source.settled.imported, source.settled.entry, get_target(options.get("target"))
    refusal, any_fits, left_out = None, False, []
    for lowered in target.lowerings(replace(imported.net, classes=entry.classes), options.get("lowering")):
        try:
            bundle = make_bundle(lowered, source, options)
            proof, overflow = _as_far_as_it_holds(bundle, source)
        except InputError as error:
            refusal = refusal or error
            left_out.append(f"The lowering {lowered.name} is left out: {error}")
            continue
        any_fits = True
        # Said only now, since if none fits, the refusal says it all.
        while left_out:
            say(left_out.pop(0))
        proof = proof.model_copy(update={"lowering": lowered.name, "reading": imported.reading})
        yield Attempt(bundle, proof, dict(lowered.inexact), overflow)
    if refusal and not any_fits:
        raise refusal


def best_attempt(source: Source, nir_for: str | None = None, **options: Unpack[NetworkOptions]) -> Attempt:
    """The cheapest that agrees closely, or else the one that agrees best.

    With `nir_for`, the first that passes and that this reader can hold.
    """
    tried = []
    for attempt in attempts(source, **options):
        if nir_for and attempt.proof.passed and _exports(attempt.bundle, nir_for):
            return attempt
        proof, few = attempt.proof, source.synthetic or len(source.samples) < ENOUGH
        close = proof.passed and proof.loss <= 0.005 and all(row.rate_error() <= CLOSE_RATES for row in proof.layers)
        # A few samples may never reach what a lowering leaves out, such as a floor.
        if close and not attempt.overflow and (not attempt.inexact or (not few and proof.same_label >= 0.99)):
            return attempt
        tried.append(attempt)

    def merit(place: int) -> tuple[Any, ...]:
        each = tried[place]
        return each.proof.passed, not each.inexact, not each.overflow, each.proof.agreement - DEARER * place

    return tried[max(range(len(tried)), key=merit)]


def compared(bundle: Bundle, source: Source) -> Proof:
    entry, expected = bundle.manifest.network, source.settled.outcome
    assert entry is not None
    samples = track(source.samples, "Running the chip's form")
    found = run_chip(bundle.target, bundle.graph(GRAPH), entry, samples, expected.spikes)
    by_layer = keeps_rates(bundle.target, source.settled.imported.net)
    return Proof.of(expected, found, entry, source.samples, synthetic=source.synthetic, by_layer=by_layer)


def _as_far_as_it_holds(bundle: Bundle, source: Source) -> tuple[Proof, str | None]:
    """Synthetic input may be far denser than any that the network will get, so an overflow on it is no verdict."""
    overflow = None
    while True:
        try:
            return compared(bundle, source), overflow
        except LimitError as error:
            if not source.synthetic or len(source.samples) < 4:
                raise
            overflow, samples = str(error), source.samples[: len(source.samples) // 2]
            settled = source.settled._replace(outcome=run_net(source.settled.imported.net, samples))
            source = source._replace(samples=samples, settled=settled)


def proven(attempt: Attempt, accept_loss: bool) -> Bundle:
    """The bundle with its proof, unless it strays."""
    proof, notes = attempt.proof, []
    if not proof.passed:
        row = proof.straying(attempt.inexact)
        cause, cure = _cause(attempt, row.layer if row else None)
        # On a chip with no time step, the gap to stepped training depends on the input, which was made up.
        if proof.input == SYNTHETIC and attempt.bundle.target.event_driven and not (attempt.inexact or accept_loss):
            warn(f"{proof.fault()}: {cause}; give labelled --check data to see what that costs, and to lessen it")
        elif not accept_loss:
            more = "; labelled --check data would show what that costs" * (proof.input == SYNTHETIC)
            raise InputError(f"{proof.fault(attempt.inexact)}: {cause}; {cure}, or give --accept-loss{more}")
        notes.append(f"it strays from its source: {proof.fault(attempt.inexact)}: {cause}")
    elif not proof.finetuned and (row := next((r for r in proof.layers if r.rate_error(1) > CLOSE_RATES), None)):
        notes.append(f"layer {row.layer} {row.describe()}: {_cause(attempt, row.layer)[0]}")
    if attempt.overflow:
        notes.append(f"on dense synthetic input, {attempt.overflow}; --check would show whether real input does that")
    if silent := [row.layer for row in proof.layers if not row.source_spikes and proof.input == SYNTHETIC]:
        notes.append(f"synthetic input made no spike in {', '.join(silent)}, so it proves little; give --check")
    return with_proof(attempt.bundle, proof, notes)


def with_proof(bundle: Bundle, proof: Proof, notes: Sequence[str] = ()) -> Bundle:
    update = {"proof": proof, "notes": (*bundle.manifest.notes, *notes)}
    return replace(bundle, manifest=bundle.manifest.model_copy(update=update))


def _exports(bundle: Bundle, reader: str) -> bool:
    with suppress(InputError):
        return bool(bundle.target.export_nir(bundle.graph(GRAPH), bundle.spec.tick_us(GRAPH), reader))
    return False


def _cause(attempt: Attempt, layer: str | None) -> tuple[str, str]:
    """What a layer lacks, or else what one before it does."""
    names = [row.layer for row in attempt.proof.layers]
    upstream = names[: names.index(layer) + 1] if layer in names else [*names, *attempt.inexact]
    for name in reversed(upstream):
        if name in attempt.inexact:
            cause, cure = attempt.inexact[name]
            return (cause if name == layer else f"in layer {name}, {cause}"), cure
    return attempt.bundle.target.straying


def make_bundle(lowered: Lowered[Any], source: Source, options: NetworkOptions) -> Bundle:
    named = options.copy()
    named["classes"] = source.settled.entry.names
    return as_bundle(source.settled.imported.framework, lowered, source.sensor, source.step_us, source.notes, named)


def _line(channels: int) -> Size | None:
    return Size(channels, 1) if channels <= MAX_SIDE else None


def _entries(net: Net, step_us: int, names: tuple[str, ...] | None, samples: list[Sample]) -> list[NetworkEntry]:
    """The ways in which the output may stand for the classes. The labels may show a population code, and names."""
    outputs = net.classes or net.shapes[net.outputs[0]][0]
    labels = sorted({sample.label for sample in samples if sample.label is not None})
    found: list[tuple[int, Any]] = [(len(names), names)] if names else [(outputs, None)]
    if outputs % found[0][0]:
        raise InputError(f"--classes has {found[0][0]} names, and the network has {outputs} classes; name each once")
    if not names and len(labels) > 1:
        if all(label.isdecimal() and len(label) < 10 for label in labels):
            found.append((max(map(int, labels)) + 1, None))
        found.append((len(labels), tuple(labels)))
    fields = {"source": "net", "tick_us": step_us, "decision": net.decision}
    return [
        NetworkEntry.parse(fields | {"classes": classes, "names": names}, "--classes")
        for classes, names in dict.fromkeys(found)
        if outputs % classes == 0
    ]
