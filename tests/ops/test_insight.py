"""Filters, CSV, diff, late probes, efficiencies and maps."""

import csv
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from support import accuracy, adapt, ask, cli, drain, drop, orbit, refusal, save, trainer

from cueline.daemon.measure import continual, efficiency, maps
from cueline.daemon.ops.setup.init import init
from cueline.daemon.ops.versions.commit import Drafter
from cueline.store.errors import ConflictError
from cueline.store.records import Provenance


def numbers(project, *filters):
    return [version["version"] for version in ask(project, "history", *filters)]


def test_the_efficiencies_match_a_table_worked_by_hand():
    # Effort, the source's effort, limit.
    assert efficiency.saving(0, 1000, None) == efficiency.saving(0, 0, 5) == 1
    assert efficiency.saving(250, 1000, 300) == 0.75
    assert efficiency.saving(250, 1000, 250) == efficiency.saving(1200, 1000, None) == 0
    assert efficiency.ratio(8, 2, None) == efficiency.ratio(8, 2, 9) == 0.25
    assert efficiency.ratio(1, 2, None) == efficiency.ratio(0, 2, 1) == 1
    assert efficiency.ratio(8, 2, 8) == 0
    assert continual.mean_performance(np.array([0.9, 0.6, np.nan, 0.3])) == pytest.approx(0.6)


def test_the_distances_match_points_worked_by_hand():
    cross = np.array([[-3, 0], [3, 0], [0, -1.5], [0, 1.5]])  # Variances of 6 and 1.5.
    moved = cross / 2 + [3, 4]
    assert maps.euclidean(cross, moved) == 5
    assert maps.mahalanobis(cross, moved) == pytest.approx((9 / 6 + 16 / 1.5) ** 0.5)
    assert maps.mahalanobis(moved, cross) == pytest.approx(2 * (9 / 6 + 16 / 1.5) ** 0.5)
    assert maps.spread(cross) == pytest.approx((22.5 / 4) ** 0.5)


def test_the_efficiencies_come_from_what_was_recorded(adapted, monkeypatch):
    ask(adapted, "teach", save(adapted.folder / "few.npz", orbit(90, 90, 95)))
    monkeypatch.setenv("CUELINE_LIMITS__MODEL_MIB", "0.01")
    report = ask(adapted, "metrics")
    found = {entry["name"]: entry for entry in report["efficiencies"]}
    first, *later = report["versions"]
    assert found["annotation"]["efficiency"] == pytest.approx(1 - 95 / first["samples"])
    assert found["computation"]["effort"] == pytest.approx(sum(v["seconds"] for v in later))
    assert found["model"]["effort"] > 2 * found["model"]["source"]
    assert (found["model"]["efficiency"], found["run time"]["efficiency"]) == (0, 1)
    assert report["means"]["context"]["mP"] == pytest.approx(
        np.mean(later[-1]["scores"]["context"])
    )


def test_domains_lie_on_the_map_in_the_order_of_their_drift(adapted):
    groups = ask(adapted, "map")["groups"]
    assert [group["name"] for group in groups] == [f"domain {d}" for d in (0, 30, 60, 90)]
    assert all(len(group["points"]) > 30 for group in groups)
    assert groups[0]["euclidean"]["domain 0"] == 0 < groups[2]["euclidean"]["domain 0"]


@pytest.mark.every_backend
def test_history_filters_and_knows_what_was_live_when(adapted):
    every = ask(adapted, "history")
    assert numbers(adapted, "--domain", 30) == [v["version"] for v in every if v["domain"] == 30]
    assert numbers(adapted, "--domain", 360)[0] == 1
    assert numbers(adapted, "--verdict", "refused") == []
    today = datetime.fromisoformat(every[0]["created_at"]).astimezone().strftime("%d.%m.%Y")
    assert numbers(adapted, "--since", today, "--until", today)[0] == 1
    assert numbers(adapted, "--until", "2001-01-01") == []
    before = datetime.now(UTC).isoformat()
    ask(adapted, "rollback", 3)
    assert numbers(adapted, "--at", before) == [len(every)]
    assert numbers(adapted, "--at", datetime.now(UTC).isoformat()) == [3]
    assert "No version was live" in refusal(adapted, "history", "--at", "2001-01-01")
    assert "is not a time" in refusal(adapted, "history", "--since", "lately")
    assert "day or its month first" in refusal(adapted, "history", "--since", "01/02/2024")


def test_the_csv_holds_what_the_json_does(adapted):
    report = ask(adapted, "metrics", "--routing", "cue", "--csv", file := adapted.folder / "m.csv")
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert [float(row["accuracy at 90"]) for row in rows] == [
        version["scores"]["cue"][-1] for version in report["versions"]
    ]
    assert (rows[0]["agreement"], rows[-1]["live"]) == ("", "1")
    assert cli(adapted, "metrics", "--csv").stdout.startswith('"version","live"')


def test_diff_names_the_domains_that_changed_and_what_that_did(adapted):
    history = ask(adapted, "history")
    first, last = next(v["version"] for v in history if v["domain"] == 30), len(history)
    found = ask(adapted, "diff", first, last)
    assert [d["change"] for d in found["domains"]] == ["same", "changed", "added", "added"]
    assert (found["only_in_a"], found["only_in_b"]) == ([], list(range(first + 1, last + 1)))
    far = found["domains"][-1]
    assert far["b"] - far["a"] > 0.3 and far["answers_changed"] > 0.3
    assert ask(adapted, "diff", last, first)["domains"][-1]["change"] == "removed"
    assert "Domains that differ  30, 60, 90" in cli(adapted, "diff", first, last).stdout
    assert "no version 999" in refusal(adapted, "diff", 1, 999)


@pytest.mark.every_backend
def test_late_probes_score_past_versions_and_those_to_come(adapted):
    late = orbit(120, 120, 50, seed=3)
    ask(adapted, "gc", "--keep-versions", 4)
    with trainer(adapted) as increments:
        drop(adapted, orbit(100, 110, 100))
        drain(increments)
        added = ask(adapted, "probe", file := save(adapted.folder / "late.npz", late))
        drop(adapted, orbit(110, 125, 200))
        drain(increments)
    report = ask(adapted, "metrics")
    assert (added["new"], report["probed_domains"][-1]) == (50, 120)
    for version in report["versions"]:
        *old, new = version["scores"]["context"]
        assert None not in old and (new is None) == (version["version"] in added["unscored"])
        assert new is None or new == accuracy(adapted, late, "--version", version["version"])
    assert 2 in added["unscored"] and cli(adapted, "metrics", "--all").exit_code == 0
    assert ask(adapted, "probe", file)["new"] == 0
    ask(adapted, "probe", save(file, orbit(30, 30, 9, seed=5)))
    assert ask(adapted, "metrics")["versions"][1]["scores"] == report["versions"][1]["scores"]
    assert ask(adapted, "verify")["sound"]


def test_a_version_scored_before_new_probes_came_is_not_recorded(fresh):
    versions = fresh.store.versions
    draft = Drafter(fresh).draft(versions.manifest(1), Provenance(method="coss"), time.monotonic())
    ask(fresh, "probe", save(fresh.folder / "late.npz", orbit(0, 0, 9, seed=4)))
    with pytest.raises(ConflictError):
        versions.add(draft, 1)


def test_probes_need_a_context_once_the_stream_has_one(fresh):
    adapt(fresh, orbit(0, 10, 50))
    bare = {name: values for name, values in orbit(0, 0, 9).items() if name != "context"}
    assert "need a context" in refusal(fresh, "probe", save(fresh.folder / "bare.npz", bare))


def test_domains_of_a_time_axis_go_by_the_store_s_clock(tmp_path):
    def timed(samples):
        minutes = (samples["context"] * 60).astype("timedelta64[m]")
        return samples | {"context": np.datetime64("2024-06-01T02:00") + minutes}

    options = {"stream": {"domain_width": 24}, "data": {"time_zone": "Europe/Berlin"}}
    project = init(tmp_path / "p", save(tmp_path / "s.npz", timed(orbit(0, 0, 300))), None, options)
    adapt(project, timed(orbit(0, 30, 300)))
    assert "2024-06-01T02:00, 2024-06-02T02:00" in cli(project, "status").stdout
    assert "(domain 2024-06-02T02:00," in cli(project, "events").stdout
    second = ask(project, "status")["domains"][1]
    assert numbers(project, "--domain", "2024-06-02 09:00") == numbers(project, "--domain", second)
    assert ask(project, "rollback", "--domain", "2024-06-02T02:00")


def test_time_filters_follow_the_configured_date_order(fresh, monkeypatch):
    monkeypatch.setenv("CUELINE_DATA__DATE_ORDER", "day-first")
    assert numbers(fresh, "--since", "01/02/2001") == [1]
    assert numbers(fresh, "--until", "01/02/2001") == []
