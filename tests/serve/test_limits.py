"""Clients that stall, crowd or send too much, against a real server with little memory."""

import http.client
import json
import re
import resource
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest
from support import copy, orbit, running, save, wait_for

from cueline.daemon.ops.setup.init import init
from cueline.daemon.serve.http.bodies import CLIENT_TIMEOUT_SECONDS

pytestmark = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_DATA"), reason="needs prlimit")
MIB = 2**20
ROW = b'{"x": [0.5, 0.9, 0.0], "context": 60}'
INFER = "/v2/models/default/infer"


class Served:
    def __init__(self, process, client, token):
        self.process, self.client, self.token = psutil.Process(process.pid), client, token
        self.address = (client.base_url.host, client.base_url.port)
        client.base_url, client.timeout = client.base_url.join("/"), 5

    def connect(self, sent=b""):
        connection = socket.create_connection(self.address, CLIENT_TIMEOUT_SECONDS + 5)
        connection.sendall(sent)
        return connection

    def anew(self, path, body=None):
        """The status of a request on a new connection."""
        with self.connect(head(path, len(body)) + body if body else head(path)) as connection:
            return answer(connection)[0]


@contextmanager
def served(project):
    settings = {"CUELINE_SERVE__MAX_BODY_MIB": "1", "CUELINE_DATA__COLUMNS": "a,b,c"}
    with running(project, "serve", **settings) as (process, client):
        server = Served(process, client, project.token())
        server.process.rlimit(psutil.RLIMIT_DATA, (2**30, 2**30))
        server.process.rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
        yield server


@pytest.fixture(scope="module")
def server(adapted_template, tmp_path_factory):
    with served(copy(adapted_template, tmp_path_factory.mktemp("limits") / "project")) as server:
        yield server


def head(path, length=None, *more):
    start = f"{'GET' if length is None and not more else 'POST'} {path} HTTP/1.1"
    sized = [] if length is None else [f"Content-Length: {length}"]
    return "\r\n".join([start, "Host: localhost", *sized, *more, "", ""]).encode()


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def is_readable(connection, seconds):
    poll = select.poll()  # `select` takes no descriptor over 1023.
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(1000 * seconds))


def invited(server, length):
    """A connection whose request has begun, and waits for its body."""
    connection = server.connect(head("/predict", length, "Expect: 100-continue"))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return connection


@pytest.mark.parametrize("framing", ["with the headers", "after them", "chunked"])
def test_a_body_is_read_after_an_offer_of_http2(server, framing):
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"]
    sized = head("/predict", len(ROW), *offer)
    chunked = head("/predict", None, "Transfer-Encoding: chunked", *offer)
    first, later = {
        "with the headers": (sized + ROW, b""),
        "after them": (sized, ROW),
        "chunked": (chunked, b"%x\r\n%s\r\n0\r\n\r\n" % (len(ROW), ROW)),
    }[framing]
    expected = server.client.post("predict", content=ROW).content
    with server.connect() as connection:
        for _ in range(2):
            connection.sendall(first)
            assert server.anew("/v2/health/live") == 200  # So the first part has been read.
            connection.sendall(later)
            assert answer(connection) == (200, expected)


def test_clients_that_stall_or_drip_are_cut_off_but_a_slow_one_is_not(server):
    def drip(connection, piece):
        while not is_readable(connection, 0.5):
            assert time.monotonic() < deadline
            connection.sendall(piece)

    def upload(piece):
        with server.connect(head("/predict", MIB) + b" " * (MIB - 2**15)) as connection:
            drip(connection, piece)
            return answer(connection)

    def unfinished(start, piece):
        with server.connect(start) as connection, suppress(ConnectionError):
            drip(connection, piece)
            assert connection.recv(100) == b""

    def slow():
        pieces = [ROW] + [b" " * 2**11] * 4 * (CLIENT_TIMEOUT_SECONDS + 1)
        with server.connect(head("/predict", sum(map(len, pieces)))) as connection:
            for piece in pieces:
                assert not is_readable(connection, 0.25)
                connection.sendall(piece)
            return answer(connection)[0]

    deadline, large = time.monotonic() + CLIENT_TIMEOUT_SECONDS + 5, ROW + b" " * 2**17
    with ThreadPoolExecutor(8) as pool:
        uploads = [pool.submit(upload, piece) for piece in (b"", b"", b" ", b" " * 10)]
        silent = pool.submit(unfinished, b"", b"")
        endless = pool.submit(unfinished, b"GET /v2 HTTP/1.1\r\nCookie: ", b"a")
        steady = pool.submit(slow)
        assert server.anew("/v2/health/live") == server.anew("/predict", ROW) == 200
        for status, body in (future.result() for future in uploads):
            assert status == 408 and "stalled" in json.loads(body)["error"]
        assert server.anew("/predict", large) == 200
        silent.result(), endless.result()
        assert steady.result() == 200


@pytest.mark.parametrize(
    "sent", [b"", head("/v2/health/live"), head("/predict", 9)], ids=["new", "used", "uploading"]
)
def test_more_connections_than_open_files_hold_up_nothing(server, sent):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        earlier = stack.enter_context(invited(server, len(ROW)))
        for _ in range(1100):
            stack.enter_context(server.connect(sent))
        assert server.anew("/v2/health/ready") == server.anew("/predict", ROW) == 200
        assert server.process.num_fds() < 900
        with httpx.Client(base_url=server.client.base_url, trust_env=False, timeout=5) as client:
            row, token = {"x": [len(sent), 0, 0], "context": 5}, f"Bearer {server.token}"
            stored = client.post("ingest", json=row, headers={"Authorization": token})
            assert stored.json() == {"samples": 1, "new": 1}
            assert "cueline_store_up 1" in client.get("metrics").text
        if not sent.startswith(b"POST"):  # Idle connections are closed before busy ones.
            earlier.sendall(ROW)
            assert answer(earlier)[0] == 200


@pytest.mark.parametrize(
    ("start", "piece"),
    [(b"GET /v2 HTTP/1.1\r\nA: ", b"a"), (b"GET /v2 HTTP/1.1\r\n", b"A: a\r\n"), (b"GET /", b"a")],
    ids=["one header", "many headers", "address"],
)
def test_100_mib_of_headers_are_refused_at_their_start(server, start, piece):
    before, block = server.process.memory_info().rss, piece * (2**15 // len(piece))
    with server.connect(start + block) as connection:
        assert answer(connection)[0] == 400
        with pytest.raises(ConnectionError):
            for _ in range(100 * MIB // len(block)):
                connection.sendall(block)
    assert server.process.memory_info().rss - before < 10 * MIB
    assert server.anew("/v2/health/live") == 200


TIMES = [f"{i // 3600 + 1}:{i // 60 % 60:02}:{i % 60:02}pm" for i in range(3000)]


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    """A server that takes times of day, which are slow to parse."""
    folder = tmp_path_factory.mktemp("daily")
    source = save(folder / "source.npz", orbit(0, 0, 100))
    with served(init(folder / "project", source, options={"stream": {"period": 24}})) as server:
        yield server


def tensors(times):
    x = {"name": "x", "datatype": "FP32", "shape": [len(times), 3], "data": [0, 0, 0] * len(times)}
    context = {"name": "context", "datatype": "BYTES", "shape": [len(times)], "data": times}
    return {"inputs": [x, context]}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (INFER, tensors(TIMES[:2500])),
        ("/predict", {"x": [[0, 0, 0]] * len(TIMES), "context": TIMES}),
        ("/predict", [{"a": 1, "b": 2, "c": 3, "context": text} for text in TIMES[:1400]]),
    ],
    ids=["tensors", "x", "rows"],
)
def test_health_checks_are_answered_while_a_short_body_is_slow_to_parse(daily, path, message):
    body, checks = json.dumps(message, separators=(",", ":")).encode(), 0
    assert len(body) < 2**16
    with daily.connect(head(path, len(body)) + body) as connection:
        while not is_readable(connection, 0):
            assert daily.client.get("v2/health/live").is_success
            checks += 1
        assert answer(connection)[0] == 200
    assert checks > 5


def test_a_text_too_long_to_be_a_time_is_refused_unparsed(server):
    response = server.client.post(INFER, json=tensors(["jan " + "1" * 500_000]))
    assert response.status_code == 400 and "500,004 characters" in response.json()["error"]


def test_sigterm_lets_an_upload_and_a_download_finish(adapted):
    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(server.address) != 0

    many = json.dumps({"x": [[0, 0, 0]] * 80_000, "context": 60}).encode()
    with (
        served(adapted) as server,
        server.connect(head("/predict", len(many)) + many) as download,
        ExitStack() as stack,
    ):
        assert is_readable(download, 120)
        # Only now, or a slow prediction would use up the time that the upload may stall for.
        upload = stack.enter_context(invited(server, len(ROW)))
        server.process.send_signal(signal.SIGTERM)
        wait_for(is_refused, 5)
        upload.sendall(ROW)
        assert answer(upload)[0] == 200
        with pytest.raises(psutil.TimeoutExpired):
            server.process.wait(1)
        assert len(json.loads(answer(download)[1])) == 80_000
        assert server.process.wait(5) == 0


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(2**16), b""))


@pytest.mark.parametrize("piece", [1, 7, 1000], ids="{} bytes at a time".format)
def test_pipelined_requests_are_answered_in_order_and_before_a_malformed_one(server, piece):
    chunks = b"%x\r\n%s\r\n0\r\nOrigin: http://trailer\r\n\r\n" % (len(ROW), ROW)
    sent = (
        head("/predict", len(ROW))
        + ROW
        + head("/nowhere")
        + head("/predict", None, "Transfer-Encoding: chunked")
        + chunks
        + head("http://localhost/v2/health/%6Cive")
        + b"\0"
    )
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), piece):
            connection.sendall(sent[start : start + piece])
        statuses = re.findall(rb"HTTP/1.1 (\d+)", until_closed(connection))
    assert list(map(int, statuses)) == [200, 404, 200, 200, 400]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head("/predict", len(ROW)) + ROW, 200),
        (head("/predict", len(ROW)) + ROW[:-1], 400),
        (head("/predict", None, "Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (head("/predict", len(ROW), "Transfer-Encoding: chunked") + ROW, 400),
        (head("/predict", len(ROW), "Content-Length: 0") + ROW, 400),
        (head("/predict", len(ROW), "Host: elsewhere") + ROW, 401),
        (b"CONNECT / HTTP/1.1\r\n\r\n", 400),
        (b"GET /v2 HTTP/1.0\r\n\r\n", 200),
    ],
)
def test_a_client_that_has_stopped_sending_gets_one_answer(server, sent, status):
    with server.connect(sent) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert re.findall(rb"HTTP/1.1 (\d+)", until_closed(connection)) == [b"%d" % status]


def test_head_gets_the_headers_of_get_and_no_body(server):
    with server.connect(b"HEAD /v2 HTTP/1.0\r\n\r\n") as connection:
        length = len(server.client.get("v2").content)
        assert until_closed(connection).endswith(b"content-length: %d\r\n\r\n" % length)


def test_a_refusal_reaches_a_client_that_goes_on_sending(server):
    with server.connect(head("/predict", 50 * MIB) + b" " * 50 * MIB) as connection:
        assert answer(connection)[0] == 413


def test_a_client_that_reads_no_answers_is_slowed_but_loses_none(server):
    block, sent = head("/v2") * 1000, 0
    many = json.dumps({"x": [[0, 0, 0]] * 80_000, "context": 60}).encode()
    with server.connect(head("/predict", len(many)) + many) as patient:
        assert is_readable(patient, 120)
        before = server.process.memory_info().rss
        with server.connect() as flood, pytest.raises(TimeoutError):
            flood.settimeout(CLIENT_TIMEOUT_SECONDS + 3)
            while (sent := sent + len(block)) < 100 * MIB:
                flood.sendall(block)
        assert server.process.memory_info().rss - before < 30 * MIB
        assert len(json.loads(answer(patient)[1])) == 80_000
