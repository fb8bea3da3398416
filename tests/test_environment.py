"""What cueline needs of the libraries and servers around it."""

import os
import sqlite3
import subprocess
import sys

import pytest
from services import moved, pgbouncer, postgres_database
from support import adapt, ask, orbit, refusal, reopen


def python(code, **environment):
    environment = {k: v for k, v in (os.environ | environment).items() if v is not None}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


@pytest.mark.parametrize("given", [None, "0"])
def test_telemetry_is_off_before_onnx_runtime_loads(given):
    code = (
        "import os, sys\n"
        "class Watch:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'onnxruntime':  # It never loads, so a failure here sends nothing.\n"
        "            sys.exit(print(os.environ.get('ORT_DISABLE_TELEMETRY')))\n"
        "sys.meta_path.insert(0, Watch())\n"
        "import cueline.daemon.graph_runner"
    )
    assert python(code, ORT_DISABLE_TELEMETRY=given) == "1"


def test_threads_keep_to_the_cores_that_the_process_may_use():
    code = (
        "import cueline.daemon.learn, tensorflow as tf, os\n"
        "print(*(os.environ[f'TF_NUM_{kind}OP_THREADS'] for kind in ('INTRA', 'INTER')))"
    )
    unset = dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"])
    # joblib takes the least of this limit, the affinity and the container's CPU quota.
    assert python(code, LOKY_MAX_CPU_COUNT="1", **unset) == "1 1"


def test_an_old_sqlite_is_named(fresh, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "needs 3.35" in refusal(fresh, "status")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_postgres_database_in_another_encoding_is_named(fresh, monkeypatch, encoding):
    with postgres_database(template="template0", encoding=encoding, locale="C") as url:
        monkeypatch.setenv("CUELINE_STORE__URL", url.render_as_string(False))
        assert f"has the encoding {encoding}" in refusal(fresh, "status")


def test_a_pooler_in_transaction_mode_serves_as_the_database(fresh, postgres, tmp_path):
    with pgbouncer(postgres) as url:
        project = moved(fresh, tmp_path / "pooled", url=url.render_as_string(False))
        for seed in range(2):  # Two clients, whose statements would get the same names.
            adapt(reopen(project.folder), orbit(0, 30, 300, seed))
        assert ask(project, "status")["live"] > 1 and ask(project, "verify")["sound"]


def test_the_endpoint_for_s3_alone_may_be_plain_http(fresh, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert ask(moved(fresh, tmp_path / "remote", blobs=bucket), "verify")["sound"]
