"""The dashboard in a real browser, judged by the text that it shows."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from browser import chromium, resize
from labelling import truth
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait
from support import adapt, ask, orbit, running, save, wait_for

from cueline.daemon.web.site import PATHS

MARKUP = '<script>alert(1)</script>"><img src=x>'
databases = pytest.mark.parametrize("place", ["sqlite", "postgresql"], indirect=True)


class Operator:
    def __init__(self, browser, root, token, posts):
        self.browser, self.root, self.token, self.posts = browser, root, token, posts

    def open(self, path=""):
        self.browser.get(self.root + path)

    def text(self, selector="main"):
        return self.browser.find_element(By.CSS_SELECTOR, selector).text

    def click(self, element):
        self.browser.execute_script("window.old = true")
        element.click()
        loaded = "return !window.old && document.readyState == 'complete'"
        WebDriverWait(self.browser, 120).until(lambda browser: browser.execute_script(loaded))

    def follow(self, link):
        self.click(self.browser.find_element(By.LINK_TEXT, link))

    def submit(self, button="button.grave", **typed):
        for name, text in ({"by": "Ada", "token": self.token} | typed).items():
            (field := self.browser.find_element(By.NAME, name)).clear()
            field.send_keys(text)
        self.click(self.browser.find_element(By.CSS_SELECTOR, button))

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def operating(browser, project, command):
    """With a webhook set, whose messages are collected."""
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{hook.server_port}/"
        try:
            with running(project, command, CUELINE_WEBHOOK__URL=url) as (_, client):
                resize(browser, 1280)
                yield Operator(browser, str(client.base_url.join("/")), project.token(), posts)
        finally:
            hook.shutdown()


@databases
def test_an_operator_finds_a_fault_rolls_back_and_undoes_that(adapted, browser):
    good = ask(adapted, "rollback", "--reason", MARKUP)["live"]
    ask(adapted, "held", "discard", "--yes")
    wrong = orbit(180, 180, 200) | {"context": np.full(200, 60)}
    bad = ask(adapted, "teach", save(adapted.folder / "wrong.npz", wrong))["version"]
    with operating(browser, adapted, "run") as ada:
        ada.open()
        assert ada.text("h1") == "Something is wrong" and "Domain 60 scores" in ada.text(".health")
        assert "Estimated accuracy now, in domain" in ada.text("#accuracy")
        assert "cannot see classes that have swapped" in ada.text("#estimates")
        ada.follow(f"roll back to {good}")
        assert "Domains that go back: 60" in ada.text()
        ada.submit(reason="bad labels")
        done = f"Rollback from version {bad} to {good} by Ada on the dashboard: bad labels"
        assert ada.text("[role=status]") == f"Done. {done}"
        assert ada.text("#before strong") == str(bad)
        wait_for(lambda: done in [post["message"] for post in ada.posts])
        ada.follow("Undo the rollback")
        ada.submit(reason="only one domain")
        assert ada.text(".facts strong") == str(bad)
        ada.follow("only this domain")
        assert ada.text("h1") == "Roll back domain 60?"
        ada.submit(reason="bad labels")
        assert "Done. Rollback of domain 60" in ada.text("[role=status]")
        assert "Domain 60 scores" not in ada.text(".health:not([role])")
        ada.open("history")
        assert "by Ada on the dashboard: only one domain" in (moves := ada.text("#moves"))
        assert MARKUP in moves and "Domain adaptation: the gain" in ada.text("#terms")


@databases
def test_holds_are_grouped_by_cause_and_each_is_decided_on(fresh, browser):
    jump = orbit(60, 60, 600) | {"context": np.linspace(20, 130, 600)}
    adapt(fresh, {"x": np.ones((50, 3)), "context": np.zeros(50)}, jump)
    assert len(ask(fresh, "held", "list")) > 3
    with operating(browser, fresh, "serve") as ada:
        ada.open()
        unlike, garbage = browser.find_elements(By.CLASS_NAME, "hold")
        assert "600 unlike" in unlike.text and "ordinary" in unlike.text
        assert "see cueline ask." in unlike.text and "Mend the sensor" in garbage.text
        assert garbage.find_element(By.TAG_NAME, "img").get_property("naturalWidth")
        ada.click(garbage.find_element(By.LINK_TEXT, "Discard"))
        assert ada.text("h1") == "Discard 50 held samples?"
        ada.submit(reason="stuck")
        assert "Ada on the dashboard discarded 50 held samples: stuck" in ada.text("[role=status]")
        ada.follow("Release")
        ada.submit(reason="real")
        assert "released 600" in ada.text("[role=status]") and "Discard" not in ada.text()

        ada.follow("Pause")
        ada.submit(reason="lens is off", token="typo")
        assert ada.text("h1") == "Pause adaptation?" and "not the token" in ada.text("[role=alert]")
        ada.submit()
        ada.follow("Resume")
        assert "Ada on the dashboard paused adaptation: lens is off" in ada.text()


def test_samples_are_labelled_by_key_with_skip_and_undo(adapted, browser):
    with operating(browser, adapted, "serve") as ada:
        ada.open()
        ada.follow("Label 40 samples")
        ids = np.array(browser.find_element(By.NAME, "ids").get_property("value").split(), int)
        x = adapted.store.ledger.load(ids).x
        y = truth({"x": x}, orbit(0, 100, 1000))
        keys = [{"ash": "1", "birch": "2", "cedar": "3"}[name] for name in y]
        assert "Sample 1 of 40" in ada.text() and str(x[0, 0]) in ada.text(".sample")
        assert "1 ash" in ada.text(".classes")
        ada.press(Keys.SPACE, "123".replace(keys[1], "")[0], Keys.BACKSPACE, *keys[1:-1])
        ada.press(Keys.ENTER, y[-1].upper(), Keys.ENTER)
        assert ada.text("#progress") == "Done: 39 labels to save"
        ada.submit("#save", token="typo")
        assert ada.text("#progress") == "Done: 39 labels to save"
        ada.submit("#save")
        assert "Ada on the dashboard gave 39 labels" in ada.text("[role=status]")
    found = adapted.store.labels.get([90], 100)
    assert dict(zip(found.id, found.y, strict=True)) == dict(zip(ids[1:], y[1:], strict=True))
    assert adapted.store.labels.settled(ids).all()


def test_a_phone_shows_scores_and_verdicts_without_scrolling(adapted, browser):
    with operating(browser, adapted, "serve") as ada:
        resize(browser, 390)
        browser.get_log("browser")
        for path in PATHS:
            ada.open(path[1:])
            assert ada.text() and browser.execute_script("return document.body.scrollWidth") <= 390
        assert browser.get_log("browser") == []
        for path, words in {"history": "passed", "compare?a=1": "+", "": "well"}.items():
            ada.open(path)
            selector = {"history": "#versions", "": "#estimates"}.get(path, "section") + " .scroll"
            table = browser.find_element(By.CSS_SELECTOR, selector)
            assert words in table.text
            assert table.get_property("scrollWidth") <= table.get_property("clientWidth")
