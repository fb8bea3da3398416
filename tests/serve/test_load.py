"""A busy server. Work is held up by events, never by the clock."""

import asyncio
import signal
import threading

import httpx
import numpy as np
import psutil
from support import ask, orbit, request, running, scraped, wait_for

from cueline.daemon.serve.batcher import Batcher
from cueline.daemon.serve.executors import Executors
from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.serve.http.app import App, Mount
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.bodies import Bodies
from cueline.daemon.serve.http.listener import Listener
from cueline.daemon.serve.inference import Inference
from cueline.daemon.serve.ingest import Ingester
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.routes import Routes
from cueline.daemon.serve.server import listen
from cueline.daemon.serve.server_routes import ServerRoutes
from cueline.daemon.stream.validate import BadInputError
from cueline.store.records import Samples

SAMPLES = orbit(0, 100, 8, seed=2)
ONE = request(SAMPLES["x"][:1], SAMPLES["context"][:1])


def test_stuck_batches_hold_up_nothing_else_and_do_not_pile_up(adapted, monkeypatch):
    release = threading.Event()

    def stuck(self, x, context, original=Router.predict, **options):
        assert len(x) < 100 or release.wait(60)
        return original(self, x, context, **options)

    monkeypatch.setattr(Router, "predict", stuck)
    monkeypatch.setattr(Router, "seconds", lambda _, samples: len(samples) * 1e-4)
    hot_swap = HotSwap(adapted.store, adapted.settings.serve)
    metrics, ingester = Metrics(), Ingester(adapted.store, adapted.spec, adapted.settings)
    inference = Inference(adapted.settings, ingester, metrics, Executors(max_wait=1))
    others = ServerRoutes([], metrics).all()
    routes = Routes(adapted.settings, hot_swap, ingester, inference, others).all()
    app = App(Mount(routes, Access("", "::1")), {}, Bodies(2**20), metrics)
    large = request(np.zeros((3000, 3), int))

    async def scenario():
        listener, listening = Listener(app.answer), listen("127.0.0.1", 0)
        serving = asyncio.create_task(listener.serve(listening))
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/v2"
        async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
            path = "models/default/infer"
            batches = [asyncio.create_task(client.post(path, json=large)) for _ in range(40)]
            (first, *_), _ = await asyncio.wait(batches, return_when=asyncio.FIRST_COMPLETED)
            assert (first.result().status_code, first.result().headers["retry-after"]) == (503, "1")
            assert (await client.get("health/live")).is_success
            for small in (ONE, request(np.zeros((50, 3), int))):
                assert (await client.post(path, json=small)).is_success
            release.set()
            assert {r.status_code for r in await asyncio.gather(*batches)} == {200, 503}
            assert (await client.post(path, json=large)).is_success
        listener.stop()
        await serving

    try:
        asyncio.run(scenario())
    finally:
        release.set()


def test_requests_that_are_predicted_together_keep_their_own_answers_and_errors(adapted):
    router, everything = (
        HotSwap(adapted.store, adapted.settings.serve).live,
        Samples(SAMPLES["x"], SAMPLES["context"]),
    )
    good = [everything[:3], everything[3:4], Samples(SAMPLES["x"]), everything[4:]]
    bad = Samples(np.full((1, 3), 3e38, np.float32), np.zeros(1))

    async def together(parts):
        batcher = Batcher()
        return await asyncio.gather(
            *(batcher.predict(router, p) for p in parts), return_exceptions=True
        )

    *beside_bad, error = asyncio.run(together([*good, bad]))
    assert isinstance(error, BadInputError)
    for answers in (asyncio.run(together(good)), beside_bad):
        for part, answer in zip(good, answers, strict=True):
            alone = router.predict(part.x, part.context)
            assert np.array_equal(answer.domain, alone.domain)
            assert np.allclose(answer.outputs, alone.outputs, atol=1e-6)


def test_several_workers_share_metrics_follow_a_rollback_and_are_replaced(adapted):
    def workers():
        children = psutil.Process(process.pid).children()
        return [p for p in children if "spawn_main" in str(p.as_dict(["cmdline"]))]

    def versions():
        with httpx.Client(base_url=client.base_url, trust_env=False) as own:
            return own.post("infer", json=ONE).json()["model_version"]

    with running(adapted, "serve", CUELINE_SERVE__WORKERS="2") as (process, client):
        (first,) = wait_for(workers)
        first.kill()
        (second,) = wait_for(lambda: [worker for worker in workers() if worker != first])
        versions()
        ask(adapted, "rollback", 1)
        process.send_signal(signal.SIGSTOP)  # So that only the other can answer.
        assert wait_for(lambda: versions() == "1")
        answered = scraped(httpx.Client(base_url=client.base_url, trust_env=False))
        assert answered["cueline_predictions_total", "0", "context"] >= 2
    wait_for(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
