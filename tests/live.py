"""A broker, a camera and a Ray cluster of the tests' own, all on loopback."""

import getpass
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
import paho.mqtt.client as paho
import psutil
from services import free_ports, installed, listens
from support import wait_for


class Process:
    """A server that can be stopped, and started again on the same port."""

    def __init__(self, command, port, folder):
        self._command, self.port, self._folder = command, port, folder

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self._folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, stdout=log, stderr=log
            )
        wait_for(lambda: listens(self.port), 20)

    def stop(self):
        self._process.terminate()
        self._process.wait()


def mosquitto(folder, *settings):
    program, (port,) = installed("mosquitto"), free_ports(1)
    lines = [f"user {getpass.getuser()}", "persistence true", "max_queued_messages 100000"]
    lines += [f"listener {port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
    (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    return Process([program, "-c", "mosquitto.conf"], port, folder)


@contextmanager
def mqtt_client(port, topic=None, prepare=lambda client: None):
    """It reconnects by itself, and gathers what comes on `topic` in `heard`."""
    client, ready = paho.Client(paho.CallbackAPIVersion.VERSION2), threading.Event()
    client.heard = []
    client.on_message = lambda _c, _d, message: client.heard.append(json.loads(message.payload))
    client.on_connect = lambda *_: client.subscribe(topic or "nothing", 1)
    client.on_subscribe = lambda *_: ready.set()
    client.reconnect_delay_set(1, 1)
    prepare(client)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        assert ready.wait(20)
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def mediamtx(folder, password):
    """Anyone may publish, and `viewer` may read."""
    program, (port,) = installed("mediamtx"), free_ports(1)
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "viewer", "pass": password, "permissions": [{"action": "read"}]},
    ]
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"]}
    settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
    settings |= {"authInternalUsers": users, "paths": {"all_others": {}}}
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    return Process([program, "mediamtx.yml"], port, folder)


def encode(container, frames, rate, codec="libx264", rotation=0, **options):
    stream = None
    for number, pixels in enumerate(frames):
        if stream is None:
            stream = container.add_stream(codec, rate=rate, options=options)
            stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            if rotation:
                stream.set_display_rotation(rotation)
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray")
        frame.pts, frame.time_base = number, 1 / Fraction(rate)
        container.mux(stream.encode(frame))
    container.mux(stream.encode() if stream else [])


@contextmanager
def camera(url, picture, rate, key_every=10):
    """Streams `picture()` in real time, and again whenever the server is back."""
    stop = threading.Event()

    def frames():
        due = time.monotonic()
        while not stop.wait(max((due := due + 1 / rate) - time.monotonic(), 0)):
            yield picture()

    def film():
        while not stop.wait(0.2):
            with (
                suppress(av.FFmpegError),
                av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as out,
            ):
                encode(out, frames(), rate, tune="zerolatency", g=str(key_every), crf="12")

    (thread := threading.Thread(target=film)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def kill_tree(process):
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


# `ray start` would not keep a second node to loopback.
_TWO_NODES = """
import sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
head = node | {"include_dashboard": False, "no_monitor": True}
cluster = Cluster(initialize_head=True, head_node_args=head)
(raylet,) = cluster.add_node(**node).all_processes["raylet"]
print(cluster.address, raylet.process.pid, flush=True)
sys.stdin.read()
"""


@contextmanager
def ray_cluster():
    """A head and a second node, with a CPU each. Yields the address, an environment for drivers,
    and the second node's process.

    Even with usage statistics off, a head asks for cloud metadata and reports that they are off.
    So its HTTP goes to a proxy that is a closed port of our own.
    """
    with ExitStack() as stack:
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        loopback |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        loopback |= {"RAY_TMPDIR": stack.enter_context(folder)}
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment |= loopback | {"http_proxy": proxy, "https_proxy": proxy}
        environment |= {"no_proxy": "127.0.0.1,localhost", "RAY_health_check_period_ms": "500"}
        # By default, workers would starve beside other tests, and load TensorFlow for each task.
        environment |= {"RAY_worker_niceness": "0", "RAY_kill_idle_workers_interval_ms": "0"}
        command = [sys.executable, "-c", _TWO_NODES]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        cluster = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
        stack.callback(kill_tree, psutil.Process(cluster.pid))
        address, raylet = cluster.stdout.readline().decode().split()
        yield address, loopback, psutil.Process(int(raylet))
