import re

import click
import numpy as np
import pytest
from click.testing import CliRunner
from support import ROOT, accuracy, adapt, ask, cli, orbit, refusal, save

from cueline.daemon.cli.main import main
from cueline.daemon.measure import continual
from cueline.daemon.ops.reports.queries import milestones

pytestmark = pytest.mark.every_backend


def test_the_measures_match_a_table_worked_by_hand():
    frozen = np.array([0.9, 0.7, 0.5, 0.3])
    in_domain = np.array([0.9, 0.85, 0.8, np.nan])
    current = np.array([0.6, 0.75, 0.8, 0.65])
    source, reached = np.array([1, 0, 0, 0], bool), np.array([1, 1, 1, 0], bool)
    assert continual.domain_gap(frozen, source) == pytest.approx([0, 0.2, 0.4, 0.6])
    assert continual.domain_adaptation(in_domain, frozen)[:3] == pytest.approx([0, 0.15, 0.3])
    assert continual.forgetting(in_domain, current)[:3] == pytest.approx([0.3, 0.1, 0])
    assert continual.fray(in_domain, current, np.array([1, 1, 0, 0], bool)) == pytest.approx(0.2)
    assert continual.continuity(current, reached) == pytest.approx(2.15 / 3)
    assert continual.built_knowledge(current) == pytest.approx(0.7)


def test_probe_scores_are_what_predictions_get(adapted):
    probes, report = orbit(90, 90, 60, seed=1), ask(adapted, "metrics")
    domain = report["domains"][report["probed_domains"].index(90)]
    frozen, live = accuracy(adapted, probes, "--version", 1), accuracy(adapted, probes)
    assert (domain["frozen"], domain["P"], domain["DA"]) == pytest.approx(
        (frozen, live, live - frozen)
    )
    assert report["versions"][-1]["scores"]["cue"][-1] == accuracy(adapted, probes, "--cue-only")
    scored = ask(adapted, "evaluate", save(adapted.folder / "labelled.npz", probes))
    assert (scored["frozen"], scored["accuracy"]) == (frozen, live)


def test_routing_bypasses_the_forgetting_that_the_newest_model_suffers(adapted):
    measures = ask(adapted, "metrics")["measures"]
    assert measures["context"]["f_F"] == 0
    assert measures["newest"]["CF"] > 0.5


def test_without_probes_no_accuracy_is_invented(fresh):
    adapt(fresh, orbit(-16, -25, 100))
    version = ask(fresh, "history")[-1]
    assert (version["domain"], version["measures"]["context"]["P"]) == (330, None)
    assert version["measures"]["context"]["DA"] is None
    assert 0.9 < version["label_free"]["agreement"] <= 1
    for command in ("history", "metrics"):
        assert "They are not accuracy" in cli(fresh, command).stdout


def test_a_version_explains_itself(adapted):
    version = ask(adapted, "show", 3)
    assert (version["parent"], version["seed"], version["method"]) == (2, 0, "coss")
    assert version["settings"]["learn"]["window"] == 94
    assert {"keras", "numpy", "cueline"} <= version["libraries"].keys()
    assert "agreement" in cli(adapted, "show", 3).stdout


def test_an_operators_text_stays_text(adapted):
    ask(adapted, "rollback", "--reason", "[red]\x1b[2J'); DROP TABLE versions;--")
    for command in ("status", "events"):
        assert "[red]?[2J'); DROP TABLE versions;--" in cli(adapted, command, color=True).stdout


def test_predictions_never_overwrite_their_input(fresh):
    file = save(fresh.folder / "frames.npz", orbit(0, 0, 5))
    assert "overwrite" in refusal(fresh, "predict", file, "--output", file)


def commands(group, prefix="cueline"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


@pytest.mark.parametrize(("name", "command"), list(commands(main)))
def test_every_command_and_option_is_documented(name, command):
    page = (ROOT / "docs" / "commands.md").read_text()
    section = re.search(rf"^\| `{name.removeprefix('cueline ')}[ `].*$", page, re.MULTILINE)[0]
    options = {max(p.opts, key=len) for p in command.params if isinstance(p, click.Option)}
    assert {option for option in options if option not in section} == {"--json"}
    assert name in command.epilog
    assert f"\n  {name.split()[1]} " in CliRunner().invoke(main, ["--help"]).stdout


def test_a_refused_version_does_not_stand_for_its_domain():
    rows = [(1, None, []), (2, 1, []), (3, 1, ["worse"]), (4, 2, [])]
    history = [{"version": v, "domain": d, "reasons": r, "live": v == 4} for v, d, r in rows]
    assert [each["version"] for each in milestones(history)] == [1, 2, 4]
