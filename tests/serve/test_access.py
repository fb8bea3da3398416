"""Who may use the server, what it gives away, and what it does with hostile input."""

import gzip
import json
import os
import socket
import subprocess

import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance
from services import KEYS, moved
from support import COMMAND, cli, copy, drop, orbit, request, running

from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.messages import RefusalError, Route

ROUTES = {"reads": {}, "writes": {"writes": True}, "health": {"public": True}}
TOKEN = {"authorization": "Bearer right"}
LOCAL, REBOUND = (
    {"host": host, "origin": f"http://{host}"} for host in ("localhost:8000", "a.test")
)


@pytest.mark.parametrize(
    ("host", "route", "headers", "status"),
    [
        ("127.0.0.1", "reads", {}, 200),
        ("::1", "writes", {}, 401),
        ("localhost", "writes", TOKEN, 200),
        ("0.0.0.0", "reads", {}, 401),
        ("plant.test", "reads", {"authorization": "Bearer wr\xf6ng"}, 401),
        ("::", "reads", TOKEN, 200),
        ("0.0.0.0", "health", {}, 200),
        ("127.0.0.1", "reads", LOCAL, 200),
        ("127.0.0.1", "reads", REBOUND, 401),
        ("127.0.0.1", "reads", {"host": "[::1]:8000"}, 200),
        ("127.0.0.1", "reads", {"host": "127.0.0.1.a.test"}, 401),
        ("127.0.0.1", "reads", {"host": "[a"}, 401),
        ("127.0.0.1", "health", REBOUND, 200),
        ("127.0.0.1", "reads", LOCAL | {"origin": "null"}, 403),
        ("127.0.0.1", "writes", LOCAL | TOKEN | {"origin": "http://localhost:3000"}, 403),
    ],
)
def test_access_depends_on_address_route_and_token(host, route, headers, status):
    try:
        Access("right", host).check(Route("POST", "/", None, **ROUTES[route]), headers)
    except RefusalError as refusal:
        assert refusal.status == status
    else:
        assert status == 200


@pytest.fixture(scope="module")
def server(adapted_template, tmp_path_factory):
    project = copy(adapted_template, tmp_path_factory.mktemp("access") / "project")
    with running(project, "serve", CUELINE_SERVE__MAX_BODY_MIB="16") as (process, client):
        client.base_url = client.base_url.join("/")
        client.headers["Authorization"] = f"Bearer {project.token()}"
        yield psutil.Process(process.pid), client


def test_a_page_of_another_origin_cannot_even_ask(server):
    origin = {"Origin": "http://a.test", "Access-Control-Request-Method": "POST"}
    assert (
        server[1].post("ingest", json={"x": [1, 2, 3], "context": 1}, headers=origin).status_code
        == 403
    )
    assert "access-control-allow-origin" not in server[1].options("ingest", headers=origin).headers


@pytest.mark.parametrize(
    "path",
    ["", "metrics", "docs", "openapi.json", "v2", "v2/models/default", "predict", "v2/health/live"],
)
def test_under_a_foreign_host_only_health_checks_answer_without_the_token(server, path):
    client, foreign = server[1], {"Host": "a.test:8000"}
    asked = ("POST", path) if path == "predict" else ("GET", path)
    options = {"json": {"x": [1, 2, 3]}} if path == "predict" else {}
    assert client.request(*asked, headers=foreign, **options).status_code == 200
    without = client.request(*asked, headers=foreign | {"Authorization": ""}, **options)
    assert without.status_code == (200 if "health" in path else 401)


def tensor(shape, data):
    return b'{"inputs": [{"name": "x", "datatype": "FP32", "shape": %s, "data": %s}]}' % (
        shape,
        data,
    )


HOSTILE = {
    "deep": lambda: (b"[" * 10**7, {}),
    "deep data": lambda: (tensor(b"[1, 3]", b"[" * 1000 + b"]" * 1000), {}),
    "empty lists": lambda: (tensor(b"[1, 3]", b"[" + b"[]," * 5_000_000 + b"[]]"), {}),
    "vast shape": lambda: (tensor(b"[999999999999, 999999999999]", b"[1]"), {}),
    "many axes": lambda: (tensor(b"[" + b"1," * 10**6 + b"1]", b"[1]"), {}),
    "bomb": lambda: (gzip.compress(bytes(2**28), 1), {"Content-Encoding": "gzip"}),
}


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_DATA"), reason="needs prlimit")
@pytest.mark.parametrize("kind", HOSTILE)
@pytest.mark.parametrize("path", ["v2/models/default/infer", "ingest"])
def test_hostile_bodies_are_refused_within_bounded_memory_and_time(server, path, kind):
    (process, client), (body, headers) = server, HOSTILE[kind]()
    process.rlimit(psutil.RLIMIT_DATA, (2**30, psutil.RLIM_INFINITY))
    assert client.post(path, content=body, headers=headers).status_code in (400, 413)
    assert client.post("v2/models/default/infer", json=request(orbit(0, 0, 1)["x"])).is_success


def test_the_api_keeps_to_its_schema(server):
    client = server[1]
    schema = schemathesis.openapi.from_dict(client.get("openapi.json").json())
    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 16
    for operation in operations:
        for mode in schemathesis.GenerationMode:

            @given(operation.as_strategy(mode))
            @settings(max_examples=25, suppress_health_check=list(HealthCheck))
            def conforms(case):
                headers = {"Authorization": client.headers["Authorization"]}
                case.call_and_validate(str(client.base_url), headers=headers, checks=checks)

            if mode.is_positive or operation.method.upper() == "POST":
                conforms()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:hunter2@127.0.0.1:x/db",
        "mysql://me:hunter2@127.0.0.1/db",
    ],
)
def test_no_error_shows_a_password(fresh, monkeypatch, url):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CUELINE_STORE__URL", url.format(port=unused.getsockname()[1]))
        result = cli(fresh, "status", "--json")
    assert result.exit_code == 1 and "hunter2" not in result.output


def test_secrets_stay_out_of_logs_reports_and_backups(fresh, postgres, bucket, tmp_path):
    url = postgres if postgres.password else postgres.set(password="hunter2")
    project = moved(fresh, tmp_path / "remote", url=url.render_as_string(False), blobs=bucket)
    drop(project, orbit(5, 14, 100))
    environment = os.environ | {"CUELINE_LOG_FORMAT": "json"}
    options = {"cwd": project.folder, "env": environment, "capture_output": True, "text": True}
    log = subprocess.run([*COMMAND, "run", "--once"], check=True, **options).stderr
    assert "increment" in {json.loads(line).get("event") for line in log.splitlines()}
    commands = ("status", "history", "show 2", "events", "verify", "gc", f"backup {tmp_path}/copy")
    shown = log + "".join(cli(project, *command.split(), "--json").output for command in commands)
    shown += (tmp_path / "copy" / "config.yaml").read_text()
    assert not [
        s for s in (url.password, KEYS["AWS_SECRET_ACCESS_KEY"], project.token()) if s in shown
    ]
