"""The goals for speed, each beside the least and the greatest lead that its table shows."""

from benchmarks.speed.harness import number
from benchmarks.speed.page import read_table

TORCH = ("SpikingJelly", "Norse", "snnTorch")
GOALS = (
    ("three networks", "the fastest compiled torch peer", 10, "networks", TORCH),
    ("every cell of the activity table", "the same", 2, "activity", None),
    ("subtractive, graded and residual networks", "their own frameworks", 5, "frameworks", ("",)),
    ("the same", "Lava", 1000, "frameworks_on_lava", ("",)),
    ("Speck, event by event", "Sinabs at 1 ms steps", 10, "speck", ("",)),
    ("`finetune`, and training each model", "the same network by BPTT", 2, "training", ("",)),
    ("`run` of each pipeline", "plain torch and Norse", 5, "pipelines", ("",)),
    ("the default encoder", "dv-processing's noise filter", 0.5, "default_encoder", ("dv-processing",)),
    ("the same", "tonic's noise filter", 30, "default_encoder", ("tonic",)),
)
"""Work, rival, the lead to reach, the table, and how the names of its peers begin."""
REAL_TIME, MOST_MS, MOST_CPU = 3, 20, 1.3


def goals():
    rows = []
    for work, rival, goal, table, peers in GOALS:
        leads = _leads(read_table(table), peers)
        rows.append(_row(work, rival, f"{number(goal)}x", leads, "x", [lead >= goal for lead in leads]))
    busy = [row for row in read_table("latencies") if row["sensor"] == "1280x720"]
    factors, times = ([_value(row[column]) for row in busy] for column in ("real time", "99% ms"))
    ratios = [_value(row["ratio"]) for row in read_table("beside_other_work")]
    fair = [ratio <= MOST_CPU for ratio in ratios]
    return [
        *rows,
        _row(
            "each built-in at 1280 x 720", "real time", f"{REAL_TIME}x", factors, "x", [f >= REAL_TIME for f in factors]
        ),
        _row("the same", "the time of 99% of frames", f"{MOST_MS} ms", times, " ms", [ms < MOST_MS for ms in times]),
        _row("CPU time beside other work", "the same on one thread", f"at most {MOST_CPU}x", ratios, "x", fair),
    ]


def _leads(rows, peers):
    """For each work and number of threads, the lead over the fastest of the peers."""
    if peers is None:
        return [_value(cell) for row in rows for cell in list(row.values())[1:]]
    leads, work = {}, None
    for row in rows:
        work = row["work"] or work
        for column, cell in row.items():
            if column.startswith("lead") and cell and row["by"].startswith(peers):
                leads.setdefault((work, column), []).append(_value(cell))
    return [min(each) for each in leads.values()]


def _value(cell):
    return float(cell.removesuffix("x").replace(",", ""))


def _row(work, rival, goal, values, unit, met):
    measured = f"{number(min(values))}{unit} to {number(max(values))}{unit}"
    return {"work": work, "beside": rival, "goal": goal, "measured": measured, "cases met": f"{sum(met)} of {len(met)}"}
