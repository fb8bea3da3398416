"""The webhook, against a real server on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from support import ask, cli, drop, orbit, refusal, running, wait_for


def slack_takes(body, _headers):
    return 0 < len(body["text"]) <= 40_000 and not re.search("[<>]", body["text"])


def discord_takes(body, headers):
    return (
        0 < len(body.get("content", "").encode("utf-16-le")) // 2 <= 2_000
        and body["allowed_mentions"] == {"parse": []}
        and not headers["User-Agent"].startswith("Python-urllib")
    )


def google_chat_takes(body, _headers):
    return set(body) == {"text"} and len(body["text"].encode()) < 32_000 and "<" not in body["text"]


SERVICES = {
    "/services/T0/B0/secret": slack_takes,
    "/api/webhooks/1/secret": discord_takes,
    "/v1/spaces/AAAA/messages?key=k&token=secret%3D": google_chat_takes,
}
"""Each one's documented rules for a body, and that it must mention nobody."""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        if self.path in SERVICES and not SERVICES[self.path](body, self.headers):
            status = 400
        if status == 204:
            self.server.received.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.statuses = [], []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("CUELINE_WEBHOOK__URL", f"http://127.0.0.1:{server.server_port}/hunter2")
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_a_daemon_tells_of_holds_and_rollbacks_once_and_in_order(adapted, hook):
    hook.statuses = [500]
    with running(adapted, "run", CUELINE_SCHEDULE__MAX_WAIT="0"):
        drop(adapted, {"x": np.ones((50, 3)), "context": np.full(50, 30)})
        wait_for(lambda: ask(adapted, "held", "list"))
        ask(adapted, "rollback", "--reason", "<!everyone> dirty")
        wait_for(lambda: len(hook.received) == 2)
    assert [body["topic"] for body in hook.received] == ["hold", "rollback"]
    assert hook.received[1]["message"].endswith("<!everyone> dirty")
    assert "<" not in hook.received[1]["text"]


@pytest.mark.every_backend
def test_without_a_daemon_it_is_sent_at_once_or_else_later(adapted, hook, tmp_path):
    hook.statuses = [302]
    first = ask(adapted, "rollback")["live"]
    assert hook.received == [] and "it answered 302" in cli(adapted, "events").stdout
    second = ask(adapted, "rollback")["live"]
    ask(adapted, "pause")
    third = ask(adapted, "rollback")["live"]
    assert [body["version"] for body in hook.received] == [first, second, third]
    ask(adapted, "backup", tmp_path / "copy")
    shown = cli(adapted, "events").stdout + (tmp_path / "copy" / "config.yaml").read_text()
    assert "hunter2" not in shown


@pytest.mark.parametrize("path", SERVICES, ids=["Slack", "Discord", "Google Chat"])
def test_chat_services_take_a_long_reason_with_mentions(adapted, hook, monkeypatch, path):
    monkeypatch.setenv("CUELINE_WEBHOOK__URL", f"http://127.0.0.1:{hook.server_port}{path}")
    ask(adapted, "rollback", "--reason", "dirty @everyone <users/all> <!here> " + "😀&" * 20_000)
    (body,) = hook.received
    assert "dirty @everyone" in body.get("content", body["text"])


def test_a_program_gets_the_documented_fields_with_the_whole_message(adapted, hook):
    ask(adapted, "rollback", "--reason", reason := "a\nb" * 1000)
    (body,) = hook.received
    assert body.keys() >= {"id", "at", "kind", "topic", "model", "version", "message", "text"}
    assert body["message"].endswith(reason)


def test_run_once_tells_of_a_rejected_file(fresh, hook):
    drop(fresh, orbit(0, 0, 5) | {"x": np.zeros((5, 9))})
    ask(fresh, "run", "--once")
    assert [(body["topic"], body["kind"]) for body in hook.received] == [("failure", "rejected")]


@pytest.mark.parametrize("url", ["file:///hunter2", "http://me:hunter2@127.0.0.1/", "hunter2"])
def test_only_a_web_address_is_taken_and_none_is_shown(fresh, monkeypatch, url):
    monkeypatch.setenv("CUELINE_WEBHOOK__URL", url)
    message = refusal(fresh, "status")
    assert "webhook.url" in message and "hunter2" not in message
