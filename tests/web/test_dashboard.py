"""The dashboard over HTTP, and the report."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stores import lengthen
from support import adapt, ask, orbit, refusal, running, save

from cueline.daemon.web import charts, vega

MARKUP = '<script>alert(1)</script>"><img src=x>'


@pytest.fixture
def eventful(adapted):
    """With a rollback, a hold, and a last version that was taught wrong labels."""
    last = ask(adapted, "rollback", "--reason", MARKUP)["live"]
    adapt(adapted, {"x": np.ones((50, 3)), "context": np.full(50, 30)})
    wrong = orbit(180, 180, 200) | {"context": np.full(200, 60)}
    ask(adapted, "teach", save(adapted.folder / "wrong.npz", wrong))
    return adapted, last


@pytest.fixture
def site(adapted):
    with running(adapted, "serve") as (_, client):
        client.base_url = client.base_url.join("/")
        yield client


def test_a_change_needs_the_token_a_reason_and_this_origin(adapted, site):
    live, form = ask(adapted, "status")["live"], {"action": "rollback", "version": 2, "reason": "r"}
    signed = form | {"token": adapted.token()}
    assert site.get("change", params=signed).status_code == 200
    assert site.post("change", data=form).status_code == 403
    assert site.post("change", data=form | {"token": "wröng"}).status_code == 403
    assert site.post("change", data=signed | {"reason": " "}).status_code == 400
    assert site.post("change", data=signed, headers={"Origin": "http://a.test"}).status_code == 403
    assert ask(adapted, "status")["live"] == live
    assert site.post("change", data=form, auth=("ada", adapted.token())).status_code == 303
    assert site.post("change", data=signed | {"action": "pause"}).status_code == 303
    status = ask(adapted, "status")
    assert (status["live"], status["paused"]) == (2, True)

    promotion = signed | {"action": "promote", "version": live}
    assert site.post("change", data=promotion).status_code == 303
    promotion |= {"version": 3}
    unseen = site.post("change", data=promotion)
    assert unseen.status_code == 409 and ask(adapted, "status")["live"] == live
    shown = re.search(r'name="shown" value="(.*?)"', unseen.text)[1]
    assert site.post("change", data=promotion | {"shown": shown}).status_code == 303

    stale = signed | {"version": 1, "seen": 1}
    assert "came in between" in site.post("change", data=stale).text

    # Another site's name, pointed at this machine, must not be able to read the pages.
    rebound = site.get("", headers={"Host": "a.test"})
    assert (rebound.status_code, rebound.headers["www-authenticate"][:5]) == (401, "Basic")
    assert site.get("", headers={"Host": "a.test"}, auth=("", adapted.token())).is_success


def filled(page, project, **typed):
    """The page's form, as a browser would post it."""
    hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text)
    fields = {name: html.unescape(value) for name, value in hidden}
    return fields | {"reason": "r", "by": "Ada", "token": project.token()} | typed


def opened(site, project, **query):
    return filled(site.get("change", params=query), project)


def test_a_stale_resume_does_not_lift_a_newer_pause(adapted, site):
    ask(adapted, "pause")
    form = opened(site, adapted, action="resume")
    ask(adapted, "pause", "--reason", "lens is off")
    for slip, status in (({"token": "typo"}, 403), ({"reason": " "}, 400)):
        page = site.post("change", data=form | slip)
        assert page.status_code == status
        form = filled(page, adapted)
    page = site.post("change", data=form)
    assert page.status_code == 409 and "lens is off" in page.text
    assert ask(adapted, "status")["paused"]

    form = filled(page, adapted)
    assert [site.post("change", data=form).status_code for _ in range(2)] == [303, 303]
    assert not ask(adapted, "status")["paused"]
    ask(adapted, "pause")
    assert site.post("change", data=form).status_code == 409


def test_a_rollback_takes_back_only_the_domains_that_it_named(adapted, site):
    target = ask(adapted, "status")["previous"]
    form = opened(site, adapted, action="rollback", version=target)
    adapt(adapted, orbit(100, 130, 400))
    form = filled(site.post("change", data=form | {"token": "typo"}), adapted)
    page = site.post("change", data=form)
    assert page.status_code == 409 and "than you were shown: 120." in page.text
    assert ask(adapted, "held", "list") == []

    form, live = filled(page, adapted), ask(adapted, "status")["live"]
    adapt(adapted, orbit(130, 134, 200))
    assert ask(adapted, "status")["live"] > live
    assert site.post("change", data=form).status_code == 303
    assert ask(adapted, "status")["live"] == target


@pytest.mark.parametrize("action", ["rollback", "promote", "pause"])
def test_of_two_posts_at_once_only_one_is_carried_out(adapted, site, action):
    def post(*forms):
        before = len(ask(adapted, "events"))
        with ThreadPoolExecutor(2) as pool:
            pages = list(pool.map(lambda form: site.post("change", data=form), forms))
        return sorted(page.status_code for page in pages), len(ask(adapted, "events")) - before

    form = opened(site, adapted, action=action, version=3)
    assert post(form, form | {"by": "Bob"}) == ([303, 409], 1)
    form = opened(site, adapted, action=action, version=2) | {"reason": "a double click"}
    assert post(form, form) == ([303, 303], 1)


def test_odd_queries_get_a_page_that_says_why(site):
    for query, status in {
        "version?n=999": 404,
        f"version?n={10**30}": 404,
        "version?n=x": 400,
        "compare?a=1.5": 400,
        "history?domain=31": 404,
        "history?domain=nan": 404,
        f"history?at={MARKUP}": 400,
        "history?routing=best": 400,
        "history?skip=9999&verdict=refused": 200,
        "change?action=rollback&version=-1": 404,
        "change?action=erase": 400,
    }.items():
        page = site.get(query)
        assert (page.status_code, "<script" in page.text) == (status, False), query
        assert "default-src 'none'" in page.headers["content-security-policy"]


def test_pages_do_not_grow_with_the_history(adapted, site):
    lengthen(adapted.folder, 700)
    pages = [site.get(path).raise_for_status().text for path in ("", "history")]
    assert max(map(len, pages)) < 300_000
    assert pages[1].count('<tr><td class="may-wrap"><a') == 50 and "skip=50" in pages[1]


def test_a_long_history_keeps_its_one_dip():
    line = [
        {"version": n, "parent": n - 1 or None, "domain": 0, "reasons": [], "live": n == 3000}
        | {"scores": {"context": [0.1 if n == 777 else 0.9]}}
        for n in range(1, 3001)
    ]
    drawn = vega.svg(charts.scores([0], line, "context"), links=True)
    assert 'href="version?n=777"' in drawn and "Version 777, domain 0: 10.0 %" in drawn
    assert drawn.count("<a ") < 400
    heat = charts.heat({"probed_domains": [0], "versions": line, "live": 3000}, "context")
    assert {776, 777, 778} <= {version["version"] for version in heat["versions"]}
    assert len(heat["versions"]) <= 24


def test_the_report_stands_alone_and_keeps_text_as_text(eventful):
    project, _ = eventful
    ask(project, "report", file := project.folder / "report.html")
    page = file.read_text()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', page))
    assert "<script" not in page and "&lt;script&gt;" in page and "<form" not in page
    for title in ("Frontier", "Lineage", "Gate readings", "by version and domain", "t-SNE", "cost"):
        assert title in page
    assert "must end in .html" in refusal(project, "report", project.folder / "config.yaml")


def test_without_probes_in_the_new_domains_the_readings_come_first(fresh):
    ask(fresh, "report", file := fresh.folder / "report.html")
    assert "Gate readings" not in file.read_text()
    adapt(fresh, orbit(-16, -60, 300))
    ask(fresh, "report", file)
    assert 0 < file.read_text().index("Gate readings") < file.read_text().index("of each domain")


def test_a_drift_that_was_not_followed_is_not_called_well(adapted):
    swapped = orbit(220, 220, 60) | {"context": np.full(60, 120)}
    adapt(adapted, orbit(100, 110, 200))
    ask(adapted, "probe", save(adapted.folder / "swapped.npz", swapped))
    assert ask(adapted, "status")["probes"]["weakest"]["domain"] == 120
    ask(adapted, "report", file := adapted.folder / "report.html")
    assert "Something is wrong" in file.read_text() and "Domain 120 scores" in file.read_text()
