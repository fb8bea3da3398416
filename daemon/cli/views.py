"""Reports as tables for people."""

from cueline.daemon.cli import estimate_views
from cueline.daemon.ops.formatting import (
    MEASURES,
    METRICS,
    ROUTED,
    beside_limits,
    counted,
    extent,
    figure,
    local,
    pairs,
    percent,
    place,
    places,
    span,
    table,
)
from cueline.daemon.ops.reports.hold_causes import by_cause
from cueline.daemon.ops.reports.metrics import ROUTINGS
from cueline.daemon.ops.reports.queries import Report, milestones
from cueline.daemon.text import amount

_CONFIDENT = "Precision, recall and F1 count the boxes that score 0.5 or more."
_READINGS = ("agreement", "confidence", "strangeness")
_NO_METHOD = (
    "With learn.method: auto, version 1 goes on serving and samples that drift are held. "
    "A few labels would then help: see `cueline ask`."
)
_COMPARED = (
    "Compared on held-out labelled images that were restyled like its samples, and checked on the\n"
    "samples themselves. The estimates rank the models; they are not measurements."
)
_LABEL_FREE = "* The gate's readings, in %. They are not accuracy."


def status(report: Report) -> str:
    since, daemon, samples = report["live_since"], report["daemon"], report["samples"]
    rows = [
        ("Live version", f"{report['live']} of {report['versions']}; {_move(since)}"),
        *estimate_views.status_rows(report),
        ("Domains", places(report["domains"])),
        ("Probes", _probes(report["probes"])),
        ("Daemon", _daemon(daemon)),
        *(("Source", _source(source)) for source in report["sources"]),
        ("Next run", _next_run(report)),
        (
            "Backlog",
            f"{report['backlog']:,} samples (a window is {report['window']:,}); "
            f"{report['inbox']:,} files in the inbox",
        ),
        (
            "Samples",
            f"{samples['learnt']:,} learnt from, {samples['steady']:,} showed no drift, "
            f"{samples['passed_over']:,} passed over, {samples['discarded']:,} discarded"
            + f", {samples['expired']:,} expired"
            * bool(samples["expired"]),
        ),
        ("Store", _storage(report["storage"])),
    ]
    if outcome := report["last_outcome"]:
        rows.append(("Latest", f"{local(outcome['at'])} {outcome['message']}"))
    if report["rejected"]:
        rows.append(
            ("Rejected", f"{counted(report['rejected'], 'file')}; `cueline events` says why")
        )
    if holds := report["held"]:
        return table((), [*rows, *held_summary(holds), ("", "See `cueline held list`.")])
    return table((), [*rows, ("Held", "nothing")])


def held(holds: list[Report]) -> str:
    rows = [
        (
            h["id"],
            h["kind"],
            f"{h['samples']:,}",
            place(h["domain"]),
            span(h["context_low"], h["context_high"]),
            local(h["since"]),
            h["reason"],
            beside_limits(h["readings"]),
        )
        for h in holds
    ]
    header = ("hold", "kind", "samples", "domain", "context", "since", "reason", "readings")
    return table(header, rows) if holds else "Nothing is held."


def history(versions: list[Report], routing: str) -> str:
    if not versions:
        return "No version matches."
    unprobed = any(_lacks_probes(version) for version in versions)
    readings, further = _READINGS if unprobed else (), _further(versions[0])
    header = (
        "version",
        "parent",
        "domain",
        "method",
        "samples",
        "verdict",
        *MEASURES,
        *(f"{name}{part}" for name in further for part in ("", " DA", " CF")),
        "P~",
        "DA~",
        *(f"{r}*" for r in readings),
        "created",
        "",
    )
    rows = [
        (
            _number(v),
            v["parent"] or "-",
            place(v["domain"]),
            v["method"],
            v["samples"],
            v["verdict"],
            *(percent(v["measures"][routing][name]) for name in MEASURES),
            *(percent(v[name][routing][part]) for name in further for part in ("P", "DA", "CF")),
            *estimate_views.cells(v["estimate"]),
            *(percent(v["label_free"].get(name)) for name in readings),
            local(v["created_at"]),
            f"domain taken from version {v['restored_from']}"
            if v["restored_from"]
            else " ".join(v["reasons"]),
        )
        for v in versions
    ]
    notes = [f"Measures are in % on the probes, {ROUTED[routing]}; - where no probes define one."]
    return "\n".join(
        [table(header, rows), "", *notes, estimate_views.NOTE, *[_LABEL_FREE] * unprobed]
    )


def show(version: Report) -> str:
    low, high = version["context_low"], version["context_high"]
    origin = version["restored_from"]
    facts = [
        ("Version", _number(version)),
        ("Parent", version["parent"] or "-"),
        ("Method", version["method"]),
        ("Domain", place(version["domain"])),
        ("Started from", f"version {origin}" if origin else place(version["started_from"])),
        ("Samples", f"{version['samples']:,} ({version['passed_over']:,} passed over)"),
        ("Context", "-" if low is None else extent(low, high)),
        ("Verdict", " ".join([f"{version['verdict']}.", *version["reasons"]])),
        ("Estimated P, DA", ", ".join(estimate_views.cells(version["estimate"]))),
        ("Label-free", ", ".join(f"{k} {v:.3g}" for k, v in version["label_free"].items()) or "-"),
        ("Created", f"{local(version['created_at'])}, in {version['seconds']:.1f} s"),
        *(("Went live", _move(move)) for move in version["went_live"]),
        ("Seed", version["seed"]),
        *((f"Settings: {name}", pairs(values)) for name, values in version["settings"].items()),
        ("Libraries", pairs(version["libraries"])),
    ]
    domains = [
        (
            place(d["centre"]),
            span(d["centre"] + d["low"], d["centre"] + d["high"]),
            "source" if d["grown_from"] is None else place(d["grown_from"]),
            d["model"][:12] + " behind a translator" * bool(d["front"]),
        )
        for d in version["domains"]
    ]
    parts = [
        table((), facts),
        _measures(version["measures"]),
        table(("domain", "reach", "grown from", "model"), domains),
    ]
    if "estimate_candidate" in version["label_free"]:
        parts.insert(1, _choice(version))
    if found := version["rehearsal"]:
        parts += [rehearsal(found), _comparisons(found["comparisons"])]
    return "\n\n".join(parts)


def _choice(version: Report) -> str:
    names = {"version_1": "version 1", "parent": "the parent", "candidate": "this version"}
    rows = [(name, percent(version["label_free"][f"estimate_{k}"])) for k, name in names.items()]
    verdict = " ".join(version["reasons"]) or (
        "It won: it beat version 1, was not measurably worse than its parent, and lost no class."
    )
    return "\n".join([_COMPARED, table(("model", "estimate (%)"), rows), verdict])


def rehearsal(found: Report) -> str:
    tried = f"Rehearsed on {found['samples']:,} source samples, with their labels hidden:"
    lines = [tried if found["samples"] else "Without a rehearsal on the source:"]
    for method, why in found["verdicts"].items():
        lines.append(
            f"  {method} {'suits' if method in found['methods'] else 'does not suit'}: {why}."
        )
    lines += [f"  {found['doubt']}"] * bool(found["doubt"])
    if found["methods"]:
        return "\n".join([*lines, f"With learn.method: auto, {found['methods'][0]} adapts."])
    return "\n".join([*lines, _NO_METHOD])


def _comparisons(comparisons: list[Report]) -> str:
    names, scores = ("method", "trial", "metric"), ("frozen", "adapted", "error")
    rows = [(*map(each.get, names), *(percent(each[s]) for s in scores)) for each in comparisons]
    return table((*names, *scores[:2], "standard error"), rows)


def metrics(report: Report, routing: str, every_version: bool) -> str:
    versions = report["versions"] if every_version else milestones(report["versions"])
    parts = [estimate_views.by_domain(report["estimates"])] if report["estimates"] else []
    if report["probed_domains"]:
        scores = [
            (_number(v), place(v["domain"]), *map(percent, v["scores"][routing])) for v in versions
        ]
        header = ("version", "changed", *map(place, report["probed_domains"]))
        parts += [
            f"{METRICS[report['metric']]} (%) on each domain's probes, {ROUTED[routing]}\n"
            + table(header, scores),
            f"Domains under the live version {report['live']} (%)\n{_domains(report)}",
            *(f"The same in {name} (%)\n{_domains(report[name])}" for name in _further(report)),
            f"The live version (%)\n{_measures(report['measures'], report['means'])}",
        ]
    if unprobed := [version for version in versions if _lacks_probes(version)]:
        rows = [
            (_number(v), place(v["domain"]), *(percent(v["label_free"].get(r)) for r in _READINGS))
            for v in unprobed
        ]
        header = ("version", "domain", *(f"{name}*" for name in _READINGS))
        parts.append(
            f"Versions without a score on their domain\n{table(header, rows)}\n{_LABEL_FREE}"
        )
    if costs := report["efficiencies"]:
        header = ("efficiency", "", "live", "source", "limit", "in")
        keys = ("efficiency", "effort", "source", "limit")
        parts.append(
            table(header, [(e["name"], *(figure(e[k]) for k in keys), e["unit"]) for e in costs])
        )
    if len(versions) < len(report["versions"]):
        parts.append("Shown: the last version of each stay in a domain. --all shows every one.")
    return "\n\n".join(parts)


def events(entries: list[Report]) -> str:
    # The readings follow the message, since one long message would push a column out of sight.
    rows = [
        (local(e["at"]), e["kind"], f"{e['message']}  {beside_limits(e['readings'])}")
        for e in entries
    ]
    return table(("time", "kind", "message"), rows)


def evaluation(report: Report) -> str:
    rows: list[tuple] = [
        (place(d["domain"]), d["samples"], percent(d["frozen"]), percent(d["score"]))
        for d in report["domains"]
    ]
    rows.append(("all", report["samples"], percent(report["frozen"]), percent(report["score"])))
    lines = [
        f"{METRICS[report['metric']]} (%), {ROUTED[report['routing']]}",
        table(("domain", "samples", "frozen", f"version {report['version']}"), rows),
    ]
    if "classes" in report:
        keys = [key for key in report["classes"][0] if key != "class"]
        rows = [(c["class"], *(percent(c[key]) for key in keys)) for c in report["classes"]]
        total = "all" if _further(report) else "mean"
        rows.append((total, *(percent(report.get(key, report["score"])) for key in keys)))
        titles = {"iou": "IoU", "average_precision": "average precision"}
        lines += ["", table(("class", *(titles.get(key, key) for key in keys)), rows)]
    if names := _further(report):
        frozen = ", ".join(f"{name} {percent(report[f'frozen_{name}'])}" for name in names)
        lines += [f"Version 1 has {frozen}.", _CONFIDENT]
    if unknown := report["unknown_classes"]:
        named = (f"{c['class']!r} ({counted(c['samples'], 'sample')})" for c in unknown)
        lines.append(f"Counted as wrong, as the model has no such class: {', '.join(named)}.")
    if "cue_error" in report:
        lines.append(f"The cue head misses the context by {report['cue_error']:.3g} on average.")
    return "\n".join(lines)


def aftermath(report: Report) -> list[str]:
    """What a version from `teach` or `bridge` did to the probes and the holds."""
    lines = [
        f"On domain {place(p['domain'])}'s probes: {percent(p['before'])} % before, "
        f"{percent(p['after'])} % now."
        for p in report["probes"]
    ]
    if report["retried"]:
        lines.append(f"{report['retried']:,} held samples are back in the backlog.")
    return lines


def _measures(*parts: Report) -> str:
    """Each part has measures by routing."""
    rows = [(by, *(percent(v) for part in parts for v in part[by].values())) for by in ROUTINGS]
    return table(("routing", *(name for part in parts for name in part["context"])), rows)


def _domains(report: Report) -> str:
    rows = [
        (
            place(d["domain"]),
            *(percent(d[name]) for name in ("frozen", "P", "DG", "DA")),
            *(percent(d["CF"][r]) for r in ROUTINGS),
        )
        for d in report["domains"]
    ]
    return table(("domain", "frozen", "P", "DG", "DA", *(f"CF {r}" for r in ROUTINGS)), rows)


def _further(report: Report) -> list[str]:
    """A detector's measures beside AP."""
    return [name for name in ("precision", "recall", "F1") if name in report]


def _lacks_probes(version: Report) -> bool:
    return version["measures"]["context"]["P"] is None and "agreement" in version["label_free"]


def _number(version: Report) -> str:
    notes = ["live"] * version["live"] + [version["weights"]] * (version["weights"] != "kept")
    return f"{version['version']} ({', '.join(notes)})" if notes else str(version["version"])


def _probes(probes: Report | None) -> str:
    if probes is None:
        return "none in these domains; see `cueline probe`"
    weakest, domains = probes["weakest"], counted(probes["domains"], "domain")
    return (
        f"{probes['metric']} {percent(probes['score'])} % over {domains} "
        f"(version 1: {percent(probes['frozen'])} %); the lowest is {percent(weakest['score'])} %, "
        f"in domain {place(weakest['domain'])}"
    )


def _storage(storage: Report) -> str:
    parts = [f"{amount(storage['bytes'])}, growing by {amount(storage['bytes_a_day'])} a day"]
    if storage["budget_gib"]:
        parts.append(f"the budget is {storage['budget_gib']:g} GiB")
    if storage["free_bytes"] is not None:
        parts.append(f"{amount(storage['free_bytes'])} free")
    return "; ".join(parts) + ", so adaptation is paused" * storage["low_disk"]


def _move(move: Report) -> str:
    reason = f": {move['reason']}" if move["reason"] else ""
    return f"{move['action']} by {move['by']} at {local(move['at'])}{reason}"


def _daemon(daemon: Report | None) -> str:
    if daemon is None:
        return "not running; start it with `cueline run`"
    serving = f", serving {daemon['address']}" if daemon["address"] else ""
    return f"process {daemon['pid']} on {daemon['host']}{serving}"


def _source(source: Report) -> str:
    counts = (f"{source[key]:,} {key}" for key in ("stored", "rejected", "dropped") if source[key])
    latest = [f"the last at {local(source['last_at'])}"] if source["last_at"] else []
    totals = ", ".join([*counts, *latest])
    state = f"{source['name']}: {source['state']}" + f" ({totals})" * bool(totals)
    return f"{state}. {source['problem']}" if source["problem"] else state


def _next_run(report: Report) -> str:
    if report["paused"]:
        return "paused; `cueline resume` carries on"
    return local(report["next_run"]) if report["next_run"] else "-"


def held_summary(holds: list[Report]) -> list[tuple[str, str]]:
    rows = []
    for cause in by_cause(holds):
        what = f"{cause['samples']:,} samples at context {cause['where']}. {cause['reason']}"
        rows += [("Held", what), ("", cause["next_step"])]
    return rows
