"""Users' text is stored as given, and made harmless where it is shown."""

import logging

import pytest
from support import ask, cli

from cueline.daemon import logs

WRITING = "10\u00a0% レンズ\u3000汚れ می\u200cخواهم\u200f 👩\u200d🔬 \U0001fae9"
STEERING = "\n\r\x1b\x7f\x85\x9b\u2028\u202e\u2066"


@pytest.mark.every_backend
def test_a_reason_is_stored_as_given_and_shown_on_one_line(adapted):
    live = ask(adapted, "rollback", "--reason", f"{WRITING}{STEERING}\0\udcff.")["live"]
    stored, shown = f"{WRITING}{STEERING}??.", f"{WRITING}{'?' * (len(STEERING) + 2)}."
    assert ask(adapted, "status")["live_since"]["reason"] == stored
    assert ask(adapted, "events")[-1]["message"].endswith(stored)
    for command in (["status"], ["events"], ["show", live]):
        assert shown in cli(adapted, *command).stdout
    assert not set(STEERING[1:]) & set(cli(adapted, "events", "--json").stdout)
    ask(adapted, "report", report := adapted.folder / "report.html")
    assert shown in report.read_text() and "\u202e" not in report.read_text()


@pytest.mark.parametrize("as_json", [False, True])
def test_no_text_can_forge_a_line_of_the_log(capsys, as_json):
    logs.configure(as_json)
    text = f"{WRITING}{STEERING}\n2024-06-05 10:00:00 Version 9 is live."
    logging.getLogger("cueline.test").error("%s", text, exc_info=ValueError(text))
    first, *others = capsys.readouterr().err.splitlines()
    assert WRITING in first and not set(STEERING) & set("".join([first, *others]))
    assert all(line.startswith("  ") for line in others)
