"""Comparisons and analyses as tables for people."""

from cueline.daemon.ops.formatting import figure, percent, place, places, runs, signed, span, table
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.stream.axis import spell
from cueline.store.database import batches

_SHIFTS = {
    "none": "none: these samples look like the source",
    "continuous": "continuous: these samples drift away from the source, with no jump",
    "discrete": "discrete: there is a sudden jump",
}
_ROWS = 15


def diff(report: Report) -> str:
    a, b = report["a"], report["b"]
    differing = [d for d in report["domains"] if d["change"] not in ("same", "no model")]
    facts = [
        ("Domains that differ", places([d["domain"] for d in differing])),
        (f"Versions only in {a}", runs(report["only_in_a"])),
        (f"Versions only in {b}", runs(report["only_in_b"])),
        ("Cue head", "changed" if report["cue_changed"] else "the same"),
        *((key, f"{v['a']} in {a}, {v['b']} in {b}") for key, v in report["settings"].items()),
    ]
    if (classes := report["classes"])["a"] != classes["b"]:
        facts += [(f"Classes in {report[v]}", ", ".join(map(str, classes[v]))) for v in "ab"]
    rows = [
        (
            f"domain {place(d['domain'])}",
            d["change"],
            *_step(d["a"], d["b"]),
            percent(d["answers_changed"]),
        )
        for d in report["domains"]
        if d in differing or d["a"] != d["b"]
    ]
    rows += [
        (f"f_K, {routing}", "", *_step(both["a"]["f_K"], both["b"]["f_K"]), "")
        for routing, both in report["measures"].items()
    ]
    header = ("", "model", f"version {a}", f"version {b}", "change", "answers changed*")
    note = (
        "Scores are in % on the probes, routed by context.\n"
        "* The share of the domain's remembered samples that the two label differently."
    )
    return "\n\n".join([table((), facts), table(header, rows), note])


def distances(report: Report) -> str:
    if not (groups := report["groups"]):
        return "No domain remembers enough samples for a map."
    first = groups[0]["name"]
    rows = [
        (g["name"], *map(figure, (g["euclidean"][first], g["mahalanobis"][first], g["spread"])))
        for g in groups
    ]
    text = table((f"from {first} to", "Euclidean", "Mahalanobis", "spread"), rows)
    return f"{text}\n\nThe dashboard and `cueline report` draw the map."


def analysis(report: Report) -> str:
    facts = [
        ("Shift", _SHIFTS[report["shift"]]),
        *(("Jump", f"at context {_spans([jump])}") for jump in report["jumps"][:8]),
        ("Progression", report["progression"]),
        ("Covered", _spans(report["covered"])),
        ("Gaps", _spans(report["gaps"])),
        ("Not seen yet", _spans(report["forthcoming"])),
        ("Held", f"{percent(report['held'])} % ({percent(report['garbage'])} % as bad inputs)"),
        ("Method", f"{report['method']}. {report['advice']}"),
        ("Suggested domain width", spell(report["domain_width"])),
    ]
    stretches, rows = report["stretches"], []
    for part in batches(stretches, len(stretches) // _ROWS + 1):
        highest = (f"{max(each[key] for each in part):z.2f}" for key in ("distance", "step"))
        actions = ", ".join(dict.fromkeys(each["action"] for each in part))
        rows.append((span(part[0]["low"], part[-1]["high"]), *highest, actions))
    header = ("context", "highest drift", "highest strangeness", "the gate would")
    return f"{table((), facts)}\n\n{table(header, rows)}"


def _step(before: float | None, after: float | None) -> tuple[str, str, str]:
    change = None if before is None or after is None else after - before
    return percent(before), percent(after), signed(change)


def _spans(spans: list[Report]) -> str:
    def worded(low: float | None, high: float | None) -> str:
        if low is not None and high is not None:
            return span(low, high)
        end = (high if low is None else low) or 0.0
        return f"{'below' if low is None else 'beyond'} {span(end, end)}"

    more = f" and {len(spans) - 8} more" * (len(spans) > 8)
    return ", ".join(worded(each["low"], each["high"]) for each in spans[:8]) + more or "none"
