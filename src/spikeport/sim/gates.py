"""The gates. Each decides from the past alone whether the link opens for the coming frame."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from spikeport.bundle.evaluator import CRITIC, EVALUATOR, EVALUATOR_MULTIPLE, PRICES, EvaluatorSpec
from spikeport.bundle.store import Bundle
from spikeport.core.errors import InputError
from spikeport.sim.clues import Clues
from spikeport.sim.gate_options import GateOptions, gate_name, gated_share, longest_gap
from spikeport.sim.host import HostNetwork
from spikeport.sim.predictor import attention_stage

WARM_UP = 2
"""The link is open for a recording's first frames, which are not scored."""

_TIGHT, _LOOSE = 0.3, 1.8
"""The slack in looks, over the root of the frames so far; and what is added if all of them were quiet."""
_MOST_SLACK = 0.018
"""As a share of the frames."""
_PUSH, _DRIFT = 3.0, 0.03
"""The thrift that a debt of the whole slack adds at once, and on each frame that it lasts."""
_EVEN = 3.0
"""The thrift towards a look that comes far sooner than a timer's would."""

Network = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]


class Gate:
    """Keeps the link open. The other gates share its rules: the warm-up, the longest gap and the account of looks."""

    estimate: float | None = None
    """The evaluator's Esim4 for the coming frame's prediction, from a gate that asks for it."""

    def __init__(self, share: float = 0.0, longest_gap: float = math.inf) -> None:
        self._rate, self._longest_gap = 1 - share, longest_gap
        self._frames = self._looks = self._age = 0

    def opens(self, clues: Clues) -> bool:
        """Decide on the next frame. Call it once for each."""
        looks = self._frames < WARM_UP or self._wants(clues) or self._age >= self._longest_gap
        self._frames, self._looks, self._age = self._frames + 1, self._looks + looks, 0 if looks else self._age + 1
        return looks

    def _wants(self, clues: Clues) -> bool:
        return True

    def _debt(self) -> float:
        """Looks beyond the share, were the coming frame shut. One look of the warm-up is paid off slowly."""
        grace = (1 - self._rate) * math.exp(-self._frames / 25)
        return self._looks - self._rate * (self._frames + 1) - grace


class PeriodicGate(Gate):
    """Looks of `burst` frames, evenly spread."""

    def __init__(self, share: float, longest_gap: float = math.inf, burst: int = 1) -> None:
        super().__init__(share, longest_gap)
        # A burst so long that its gap would pass the limit could not keep the share.
        self._burst, self._left = int(max(min(burst, longest_gap * (1 - share) / (share or 1)), 1)), 0

    def _wants(self, clues: Clues) -> bool:
        if not self._left and self._debt() + self._rate + self._burst * (1 - self._rate) / 2 <= self._rate / 2:
            self._left = self._burst
        looks, self._left = self._left > 0, max(self._left - 1, 0)
        return looks


class RandomGate(Gate):
    """A coin for each frame, weighted a little to keep the share."""

    def __init__(self, share: float, longest_gap: float, rng: np.random.Generator) -> None:
        super().__init__(share, longest_gap)
        self._rng = rng

    def _wants(self, clues: Clues) -> bool:
        return self._rng.random() < self._rate - (self._debt() + self._rate) / 30


class SteeredGate(Gate):
    """Looks when a look seems worth its price, and moves that price to keep the share.

    The debt of looks stays within a slack, so that a quiet stretch can save looks for a busy one. From 1,000 frames
    on, that slack is under 2% of the frames, whatever the networks say.
    """

    _drift, _quiet = 0.0, 0

    def _wants(self, clues: Clues) -> bool:
        self._quiet += clues.quiet
        loose = _TIGHT + _LOOSE * self._quiet / self._frames
        slack = min(loose * math.sqrt(self._frames + 4), _MOST_SLACK * max(self._frames, 1000))
        strain = (self._debt() + self._rate) / slack
        self._drift = min(max(self._drift + _DRIFT * strain, -len(PRICES)), len(PRICES))
        worth = self._worth(clues, self._drift + _PUSH * strain)
        return strain <= -1 or (worth and strain < 1)

    def _worth(self, clues: Clues, thrift: float) -> bool:
        """Whether to look. Each unit of `thrift` asks for somewhat fewer looks than training suggested."""
        raise NotImplementedError


class ThresholdGate(SteeredGate):
    """The paper's gate: look when the evaluator's estimate is below a threshold, which is fixed or steered."""

    def __init__(
        self, share: float | None, longest_gap: float, evaluator: Network, threshold: float, counts: bool
    ) -> None:
        super().__init__(share or 0.0, longest_gap)
        self._evaluator, self._threshold, self._counts, self._steered = evaluator, threshold, counts, share is not None

    def _wants(self, clues: Clues) -> bool:
        return super()._wants(clues) if self._steered else self._worth(clues, 0.0)

    def _worth(self, clues: Clues, thrift: float) -> bool:
        feed = {"frames": evaluator_frames(clues)[None].astype(np.float32), "clues": clues.vector(self._counts)[None]}
        self.estimate = float(_output(self._evaluator(feed), 1, EVALUATOR)[0])
        return self.estimate < self._threshold - 0.08 * thrift


class LearnedGate(SteeredGate):
    """Look when the critic expects the look to add more Esim4, over the frames to come, than its price."""

    def __init__(
        self, share: float, longest_gap: float, critic: Network, gated_by_price: Sequence[float], counts: bool
    ) -> None:
        super().__init__(share, longest_gap)
        self._critic, self._counts, self._timer_gap = critic, counts, share / (1 - share)
        self._level = float(np.interp(share, gated_by_price, range(len(PRICES))))

    def _worth(self, clues: Clues, thrift: float) -> bool:
        profits = _output(self._critic({"clues": clues.vector(self._counts)[None]}), len(PRICES), CRITIC)
        # The critic is a weak guide on unfamiliar scenes, so an early look must earn more. In quiet stretches, even
        # looks also find new objects soonest, unless counts do that.
        early = max(1 - (self._age + 0.5) / self._timer_gap, -0.7)
        early *= 1 - self._counts * self._quiet / self._frames
        return profit_at(profits, self._level + thrift + _EVEN * early) > 0


def profit_at(profits: np.ndarray, level: float) -> float:
    """The profit of a look at a level between the prices. Beyond them, it goes on as the price would."""
    inside = min(max(level, 0), len(PRICES) - 1)
    return float(np.interp(inside, range(len(PRICES)), profits)) - (level - inside) * (0.04 if level < 0 else 1)


def evaluator_frames(clues: Clues) -> np.ndarray:
    """The last sensed frame and the prediction, as one int8 array padded for the evaluator."""
    height, width = clues.sensed.shape
    frames = np.zeros((2, height + -height % EVALUATOR_MULTIPLE, width + -width % EVALUATOR_MULTIPLE), np.int8)
    frames[0, :height, :width], frames[1, :height, :width] = clues.sensed, clues.prediction
    return frames


class GateMaker:
    """Makes a fresh gate of the chosen kind for each recording. `networks` holds what that kind runs on the host."""

    def __init__(self, bundle: Bundle, options: GateOptions) -> None:
        stage = attention_stage(bundle)
        self.name, self.share = gate_name(options), gated_share(options)
        self._gap, self._spec, self._options = longest_gap(options, stage.frame_us), stage.evaluator, options
        self.networks: dict[str, HostNetwork] = {}
        file = {"learned": CRITIC, "threshold": EVALUATOR}.get(self.name)
        if file is not None and self.share != 0:
            self._needed_spec()
            self.networks[file.removesuffix(".onnx")] = HostNetwork(bundle.file(file), file)
        self.counts = bool(options.get("counts") and self.networks)

    def __call__(self, rng: np.random.Generator) -> Gate:
        share = self.share
        for network in self.networks.values():
            network.reset()
        if share == 0:
            return Gate()
        if share is None or self.name == "threshold":
            by_age, threshold = self._needed_spec().esim_by_age, self._options.get("threshold")
            if share is not None:
                threshold = float(np.interp(share / (1 - share) - 0.5, range(len(by_age)), by_age))
            return ThresholdGate(share, self._gap, self.networks["evaluator"], threshold or 0.0, self.counts)
        if self.name == "learned":
            spec = self._needed_spec()
            table = spec.gated_by_price_with_counts if self.counts else spec.gated_by_price
            return LearnedGate(share, self._gap, self.networks["critic"], table, self.counts)
        if self.name == "random":
            return RandomGate(share, self._gap, rng)
        best = self._spec.burst if self._spec and self.name == "periodic" else 1
        return PeriodicGate(share, self._gap, self._options.get("burst") or best)

    def _needed_spec(self) -> EvaluatorSpec:
        if self._spec is None:
            raise InputError(f"the bundle has no evaluator, which --gate {self.name} needs; give --gate periodic")
        return self._spec


def _output(outputs: Sequence[np.ndarray], length: int, file: str) -> np.ndarray:
    if outputs[0].shape != (1, length) or not np.isfinite(outputs[0]).all():
        raise InputError(f"the bundle's {file} does not give what a gate needs; compile it again")
    return outputs[0][0]
