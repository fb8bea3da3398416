"""Real daemons that read a real broker."""

import json
import signal
import subprocess
import threading
import time

import pytest
from live import mosquitto, mqtt_client
from services import installed
from support import accuracy, ask, cli, orbit, running, scraped, wait_for

from cueline.daemon import config
from cueline.daemon.ops.project import Project

PASSWORD = "s3cr/et@word"


def rows(samples):
    pairs = zip(samples["x"].tolist(), samples["context"].tolist(), strict=True)
    return [json.dumps({"x": x, "context": context}) for x, context in pairs]


def source(project):
    return next(iter(project.store.sources.all()), None)


def reaches(project, state):
    return wait_for(lambda: (found := source(project)) and found.state == state and found, 60)


def reading(project, port, **settings):
    address = f"mqtt://127.0.0.1:{port}/plant/+/readings"
    return running(project, "run", **{"CUELINE_STREAM__SOURCES": address} | settings)


def test_a_model_follows_a_drifting_sensor_and_publishes_its_predictions(fresh, tmp_path):
    stream = orbit(0, 70, 704)
    with mosquitto(tmp_path) as broker, mqtt_client(broker.port, "answers") as client:
        publish = {"CUELINE_STREAM__PUBLISH": f"mqtt://127.0.0.1:{broker.port}/answers"}
        with reading(fresh, broker.port, CUELINE_STREAM__SILENCE="3", **publish) as (_, http):
            wait_for(
                lambda: [s.state for s in fresh.store.sources.all()] == ["publishing", "waiting"],
                30,
            )
            for payload in (b"{broken", b"21.5", b'{"x": [1, 2]}', b"\xff\xd8\xff", *rows(stream)):
                client.publish("plant/7/readings", payload, qos=1)
            wait_for(lambda: fresh.store.ledger.streamed() == 704 == len(client.heard))
            wait_for(lambda: 60 in ask(fresh, "status")["domains"])
            name = f"mqtt://127.0.0.1:{broker.port}/plant/+/readings"
            wait_for(lambda: fresh.store.events.last_of(["source_down"]))
            metrics, page = scraped(http), http.get(http.base_url.join("/")).text
            assert metrics["cueline_source_up", name] == 0
            assert metrics["cueline_source_samples_total", "rejected", name] == 4
            assert "Something is wrong" in page and "No usable message came" in page
            assert f"{name}: silent (704 stored, 4 rejected" in cli(fresh, "status").stdout
    assert accuracy(fresh, orbit(65, 65, 100, seed=3)) > 0.95
    first = client.heard[0]
    assert (first["label"], first["topic"]) == (stream["y"][0], "plant/7/readings")
    assert first["input"] == json.loads(rows(stream)[0])
    notes = [note.read_text() for note in sorted((fresh.folder / "rejected").glob("*.txt"))]
    causes = ("neither an image nor JSON", "bare value", "the model takes", "feature vectors")
    assert all(cause in note for cause, note in zip(causes, notes, strict=True))
    assert {each["state"] for each in ask(fresh, "status")["sources"]} == {"stopped"}


def test_each_message_counts_once_though_the_broker_restarts_and_the_daemon_dies(fresh, tmp_path):
    """The readings are all equal and bring no context, so only their delivery tells them apart."""
    fresh.store.control.set_paused(True)
    reading_now, total, may_send = json.dumps({"x": [1, 0, 0]}), 900, threading.Lock()
    with mosquitto(tmp_path) as broker, mqtt_client(broker.port) as client:

        def send():
            for _ in range(total):
                with may_send:  # A publisher's own repeats would be new messages to the broker.
                    wait_for(client.is_connected)
                    client.publish("plant/1/readings", reading_now, qos=1).wait_for_publish(30)
                time.sleep(0.005)

        sender = threading.Thread(target=send)
        with reading(fresh, broker.port):
            reaches(fresh, "waiting")
            sender.start()
            wait_for(lambda: fresh.store.ledger.streamed() > 50)
            with may_send:
                broker.stop()
                reaches(fresh, "failed")
                broker.start()
            before = fresh.store.ledger.streamed()
            wait_for(lambda: fresh.store.ledger.streamed() > before)
        with reading(fresh, broker.port) as (daemon, _):
            sender.join()
            wait_for(lambda: fresh.store.ledger.streamed() >= total)
            for _ in range(3):
                client.publish("plant/1/readings", rows(orbit(5, 5, 1))[0], qos=1)
            client.publish("plant/1/readings", b"the end", qos=1)
            wait_for(lambda: source(fresh).rejected)
            daemon.send_signal(signal.SIGTERM)
            assert daemon.wait(30) == 0
    assert fresh.store.ledger.streamed() == source(fresh).stored == total + 1
    assert ask(fresh, "verify")["sound"]


def test_tls_and_a_password_that_is_shown_nowhere(fresh, tmp_path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    for command in (
        f"{installed('openssl')} req -x509 -newkey rsa:2048 -nodes -keyout key -out cert".split()
        + subject,
        [installed("mosquitto_passwd"), "-b", "-c", "users", "reader", PASSWORD],
    ):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    def secure(client):
        client.tls_set(str(tmp_path / "cert"))
        client.username_pw_set("reader", PASSWORD)

    fresh.store.control.set_paused(True)
    with mosquitto(tmp_path, "certfile cert", "keyfile key", "password_file users") as broker:
        end = f"@127.0.0.1:{broker.port}"
        sources = [f"mqtts://reader:${{SECRET}}{end}/a/#", f"mqtts://reader:wr0ng-s3cr{end}/b"]
        sources += [
            f"mqtts://reader:${{UNSET}}{end}/c",
            f"mqtts://reader:${{SECRET}}@localhost:{broker.port}/d",
        ]
        tree = {"stream": {"sources": sources, "ca_file": tmp_path / "cert"}}
        file = fresh.folder / "config.yaml"
        config.write(file, config.validated(file, config.read(file), tree))
        with (
            (log := tmp_path / "log").open("w") as stderr,
            running(fresh, "run", log=stderr, SECRET=PASSWORD) as (_, http),
            mqtt_client(broker.port, prepare=secure) as client,
        ):
            reaches(fresh, "waiting")
            for payload in rows(orbit(0, 5, 16)):
                client.publish("a/b", payload, qos=1)
            wait_for(lambda: fresh.store.ledger.streamed() == 16)
            wait_for(lambda: all(each.problem for each in fresh.store.sources.all()[1:]))
            problems = [each["problem"] for each in ask(fresh, "status")["sources"][1:]]
            shown = [http.get(http.base_url.join(path)).text for path in ("/", "/metrics")]
    causes = ("Not authorized", "UNSET is not set", "certificate verify failed")
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))
    ask(fresh, "backup", tmp_path / "backup")
    files = [log, *(path for path in (tmp_path / "backup").rglob("*") if path.is_file())]
    assert not any(b"s3cr" in path.read_bytes() for path in files)
    assert not any("s3cr" in text for text in [*shown, cli(fresh, "events").stdout])


@pytest.mark.parametrize(
    "address",
    [
        "admin:s3cr@camera/1",
        "http://admin:s3cr@camera/1",
        "rtsp://admin:s3cr/et@camera/1",
        "rtsp://admin:12/s3cr@camera/1",
        "mqtt://admin:s3cr@broker",
        "mqtt://admin:s3cr@broker/a/#/b",
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(tmp_path, address):
    (file := tmp_path / "config.yaml").write_text(json.dumps({"stream": {"sources": [address]}}))
    with pytest.raises(config.ConfigError, match=r"stream\.sources is not valid") as error:
        Project.unchecked(file)
    assert "s3cr" not in str(error.value)
