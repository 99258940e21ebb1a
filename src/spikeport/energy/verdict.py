"""The answer in words: which system to build, whether the chip and the gate pay, and how sure that is."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from spikeport.core.record import Record
from spikeport.energy.contest import MARGIN, QUALITY_SLACK, Contest, Field
from spikeport.energy.quantities import percent, si, times
from spikeport.energy.systems import DESIGNS, Answer, Design, System

Outcome = Literal["winner", "level", "unsure", "unscored", "nothing works"]


class Choice(Record):
    """Whether the best system with the chip, or with the gate, beats the best without."""

    saves: Answer
    reason: str

    def __str__(self) -> str:
        return f"{self.saves.capitalize()}. {self.reason}"


class Verdict(Record):
    sentence: str
    outcome: Outcome
    winner: str | None
    """The system that keeps up, is good enough, and is the cheapest under every mix of the constants' ranges."""
    recommended: str | None
    """The winner or else, of the systems that nothing surely beats, the simplest. None if nothing works."""
    certain: bool
    sureness: str
    measure: str | None
    """The constant that does most to settle a doubt."""
    chip: Choice
    gate: Choice | None
    """None for a run with no gate."""
    saving: float | None
    """The share of the power of `host` that the recommended system saves. None if `host` does not keep up."""
    quality: str | None
    """The score that the systems were held to."""
    quality_cost: float | None
    """How far the recommended system's score is below that of `host`."""
    caveat: str | None
    """What a reader of the sentence alone would miss."""
    excluded: dict[str, str]
    """Why each system that does not compete is ruled out."""


class _Finding(NamedTuple):
    outcome: Outcome
    sentence: str
    sureness: str
    measure: str | None = None


def give_verdict(field: Field, bare_watts: float | None = None, network_only: bool = False) -> Verdict:
    """`bare_watts` is what an always-on camera with no network takes, for a bundle that does nothing but predict."""
    systems, quality = field.systems, field.standard.quality
    best, plain = systems.get(field.simplest or ""), systems.get("host")
    excluded = {key: _why_not(field, key) for key in systems if key not in field.runners}
    finding = _find(field, best) if best else _nothing_works(field)
    saving = field.contest(best.key, "host").share if best and plain and plain.watts else None
    mine, whole = (system.scores.get(quality or "") if system else None for system in (best, plain))
    cost = None if mine is None or whole is None else whole - mine
    caveats = []
    if cost is not None and cost > QUALITY_SLACK:
        caveats.append(f"its {quality} is {mine:.2f}, against {whole:.2f} with every event")
    elif mine is not None and (own := systems[field.ran].scores.get(quality or "")) and own - mine > QUALITY_SLACK:
        caveats.append(f"its {quality} is {mine:.2f}, against {own:.2f} for {_named(systems[field.ran])}")
    if best and best.watts and bare_watts is not None and bare_watts < (1 - MARGIN) * best.watts.value:
        caveats.append(f"an always-on camera with no predictor takes only {si(bare_watts, 'W')}")
    if best and network_only:
        caveats.append("that is the network alone: a camera, its link and the host's idle power come on top")
    return Verdict(
        **finding._asdict(),
        winner=field.simplest if finding.outcome == "winner" else None,
        recommended=field.simplest,
        certain=finding.outcome == "winner",
        chip=_choose(field, lambda design: design.chip, excluded),
        gate=_choose_gate(field, excluded) if "host_gate" in systems else None,
        saving=None if saving is None else round(saving, 12) + 0.0,
        quality=quality,
        quality_cost=cost,
        caveat=f"But {', and '.join(caveats)}." if caveats else _unproven(field, best),
        excluded=excluded,
    )


def _unproven(field: Field, best: System | None) -> str | None:
    """A host that sleeps may be far cheaper, though no score shows what it misses."""
    sleeper = field.systems.get("sleeping")
    if sleeper is None or sleeper.watts is None or sleeper.key not in field.standard.unscored:
        return None
    if best and field.contest(sleeper.key, best.key).share <= MARGIN:
        return None
    return f"A sleeping host would take {si(sleeper.watts.value, 'W')}, but nothing shows what it would miss."


def too_slow(system: System) -> str:
    part = system.busiest
    if part is None or part.load is None:
        return "it has no time to run in"
    return f"the {part.part} is {'' if part.keeps_up == 'no' else 'probably '}{times(part.load.value)} too slow"


def _why_not(field: Field, key: str) -> str:
    if field.systems[key].watts is None:
        return too_slow(field.systems[key])
    return field.standard.failed.get(key, "nothing shows what the events that it drops would cost")


def _nothing_works(field: Field) -> _Finding:
    good = [system for key, system in field.systems.items() if field.standard.met_by(key)]
    nearest = min(good, key=lambda system: max((part.load.value for part in system.parts if part.load), default=0))
    doubted = next((key for key in field.possible if field.standard.met_by(key)), None)
    if any(system.watts for system in field.systems.values()):
        fault = "is both fast enough and " + ("good enough" if field.standard.quality else "known to be good enough")
    else:
        sure = all(each.keeps_up == "no" for each in field.systems.values())
        fault = "keeps up in real time" if sure else "is likely to keep up"
    sentence = f"No winner: no system {fault}. The nearest is {_named(nearest)}, where {too_slow(nearest)}."
    if doubted is None:
        return _Finding("nothing works", sentence, "Sure. No mix of the constants' ranges makes one work.")
    sureness = f"Not sure. Within the constants' ranges, {_named(field.systems[doubted])} may keep up."
    return _Finding("nothing works", sentence, sureness, field.speed_in_doubt(doubted))


def _find(field: Field, best: System) -> _Finding:
    systems, its = field.systems, f"{_named(best)}, at an estimated {si(best.watts.value if best.watts else 0, 'W')}"
    if field.standard.quality is None:
        scored = any(best.scores.get(name) is not None for name in ("accuracy", "awareness"))
        return _Finding(
            "unscored",
            f"No winner: {'no answer was right' if scored else 'no quality was scored'}, so nothing shows that any "
            f"system does its job. On power alone, the choice is {its}.",
            "Not sure. " + ("Check the labels." if scored else "Run recordings that can be scored, as with labels."),
        )
    if field.untried and DESIGNS[best.key].gate:
        sentence = f'No winner yet: the choice is {its}, but "{field.untried}" was not tried.'
        return _Finding("unsure", sentence, "Not sure. Run a recording again, with its baselines.")
    rivals = [key for key in field.unbeaten if key != best.key]
    for rival in rivals:
        if (contest := field.contest(rival, best.key)).saves == "cannot tell":
            return _Finding(
                "unsure",
                f"No winner: the difference is within the uncertainty. The simpler choice is {its}.",
                f"Not sure. By the central figures {_named(systems[rival])} {_against(contest.share)}, "
                f"but {_doubt(contest)}.",
                contest.measure,
            )
    if rivals:
        return _Finding(
            "level",
            f"No winner: no other system saves enough to matter. The simplest is {its}.",
            f"Sure. Under no mix of the constants' ranges does another save more than {MARGIN:.0%}.",
        )
    if best.keeps_up != "yes":
        sentence = f"No winner yet: the cheapest is {its}, but it may not keep up."
        sureness = "Not sure. It keeps up by the central figures, but not over the whole of their ranges."
        return _Finding("unsure", sentence, sureness, field.speed_in_doubt(best.key))
    for rival in (key for key in field.possible if key not in field.runners):
        if field.contest(rival, best.key).saves != "no":
            sentence = f"No winner yet: the choice is {its}, unless {_named(systems[rival])} keeps up."
            sureness = "Not sure. By the central figures that one is too slow, but not over the whole of their ranges."
            return _Finding("unsure", sentence, sureness, field.speed_in_doubt(rival))
    others = [key for key in field.runners if key != best.key]
    if others:
        lead = f"That is {percent(field.contest(best.key, others[0]).share)} less than {_named(systems[others[0]])}."
    else:
        lead = "Every other system is ruled out."
    return _Finding("winner", f"The winner is {its}. {lead}", "Sure. It wins under every mix of the constants' ranges.")


def _choose_gate(field: Field, excluded: dict[str, str]) -> Choice:
    choice = _choose(field, lambda design: design.gate, excluded)
    if field.untried and choice.saves != "no":
        return Choice(saves="cannot tell", reason=f'It was not held against "{field.untried}".')
    return choice


def _choose(field: Field, has: Callable[[Design], bool], excluded: dict[str, str]) -> Choice:
    systems, ran = field.systems, field.ran
    within = [key for key in field.possible if has(DESIGNS[key])]
    without = [key for key in field.runners if not has(DESIGNS[key])]
    if not within:
        key = ran if has(DESIGNS[ran]) else next((key for key in systems if has(DESIGNS[key])), None)
        if key is None:
            return Choice(saves="no", reason="It has no work here.")
        slow = systems[key].busiest if systems[key].watts is None else None
        lead = "Even with it," if slow and slow.part != "chip" else "It is ruled out, as"
        return Choice(saves="no", reason=f"{lead} {excluded[key]}.")
    running = [key for key in within if key in field.runners]
    mine = (running or within)[0]
    chosen = field.simplest is not None and has(DESIGNS[field.simplest])
    if field.simplest in without and all(field.contest(key, field.simplest).saves == "no" for key in within):
        without.sort(key=lambda key: key != field.simplest)
    if systems[mine].watts is None:
        reason = f"By the central figures {too_slow(systems[mine]).replace('probably ', '')}"
    elif without:
        reason = f"It {_against(field.contest(mine, without[0]).share, _named(systems[without[0]]))}"
    else:
        reason = "No system without it is both fast enough and good enough"
    if not chosen and all(any(field.contest(key, other).saves == "no" for other in without) for key in within):
        return Choice(saves="no", reason=f"{reason}.")
    if field.standard.quality is None and systems[mine].watts:
        return Choice(saves="cannot tell", reason=f"{reason}, but nothing shows that its answers are right.")
    rivals = [key for key in field.possible if not has(DESIGNS[key])]
    for key in running:
        if systems[key].keeps_up == "yes" and all(field.contest(key, other).saves == "yes" for other in rivals):
            return Choice(saves="yes", reason=f"{reason}.")
    doubt = "the constants' ranges leave open which of them keep up"
    if systems[mine].watts is None:
        doubt = "within the constants' ranges it may keep up"
    elif without and (contest := field.contest(mine, without[0])).saves == "cannot tell":
        doubt = _doubt(contest)
    elif systems[mine].keeps_up != "yes":
        doubt = "it may not keep up"
    elif without:
        doubt = "that is within the uncertainty"
    return Choice(saves="cannot tell", reason=f"{reason}, but {doubt}.")


def _doubt(contest: Contest) -> str:
    could = "save nothing" if contest.share > MARGIN else f"save up to {percent(contest.most)}"
    return f"within the constants' ranges it could {could}"


def _against(share: float, rival: str = "") -> str:
    if share <= -1:
        return f"takes {times(1 - share)} the power" + (rival and f" of {rival}")
    if abs(share) < 0.0005:
        change = "saves nothing"
    else:
        change = f"saves {'only ' * (share <= MARGIN)}{percent(share)}" if share > 0 else f"adds {percent(-share)}"
    return change + (rival and f" against {rival}")


def _named(system: System) -> str:
    return f'"{system.name}"'
