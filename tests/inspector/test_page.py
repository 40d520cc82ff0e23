"""The page in headless Chromium. What it is told is tested on every store elsewhere."""

from contextlib import suppress

import pytest
from playwright.sync_api import expect
from tests.spans.notation import days, publish, recording

import quiesce
from quiesce.testing import ManualClock
from quiesce_contrib.inspector import serve
from quiesce_plugins.cfc import label
from quiesce_plugins.spans import Pipeline

pytestmark = pytest.mark.heavy

MARKUP = '"><img src=x onerror=alert(1)></script>&amp;'


@pytest.fixture
def rt():
    with quiesce.open("memory://", clock=ManualClock()) as runtime:
        yield runtime


@pytest.fixture
def url(rt):
    with serve(rt, port=0) as url:
        yield url


@pytest.fixture
def page(browser, url):
    """It must raise nothing, and ask nobody else for anything."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert [each for each in requests if not each.startswith("http://127.0.0.1:")] == []


def box(page, name):
    return page.locator(".box").filter(has=page.get_by_text(name, exact=True))


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def test_the_graph_follows_the_application(rt, url, page):
    number, email = rt.cell("number"), rt.cell("email")
    number.set(4)
    email.set("SECRET")
    label(email, "pii")
    inverse = rt.computed(lambda: 1 / number.get(), name="inverse")
    private = rt.computed(lambda: email.get(), name="private")
    length = rt.computed(lambda: len(private.get()), name="length", declassify=["pii"])
    rt.effect(lambda: (length.get(), inverse.get()), name="report", throttle=5)
    rt.computed(lambda: 1, name="unread")
    page.goto(url)
    expect(box(page, "unread")).to_contain_text("dormant")
    expect(box(page, "length")).to_contain_text("declassifies pii")
    expect(page.locator(".arrow")).to_have_count(5)

    box(page, "private").click()
    expect(section(page, "Value")).to_contain_text("Withheld")
    assert "SECRET" not in page.content()
    box(page, "inverse").click()
    expect(section(page, "Value")).to_contain_text("0.25")
    expect(section(page, "Timings").locator("dd").first).to_have_text("1")

    before = box(page, "unread").bounding_box()
    page.mouse.move(before["x"] + 9, before["y"] + 9)
    page.mouse.down()
    page.mouse.move(before["x"] + 59, before["y"] + 9, steps=2)
    page.mouse.up()
    assert box(page, "unread").bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=3)
    expect(section(page, "Value")).to_contain_text("0.25")

    number.set(0)
    with suppress(ZeroDivisionError):
        inverse.get()
    expect(section(page, "Error")).to_contain_text("ZeroDivisionError")
    expect(section(page, "Why it last ran")).to_contain_text("inverse: number changed")
    expect(box(page, "inverse")).to_contain_text("failed")
    expect(box(page, "report")).to_contain_text("gated")

    section(page, "Reads").get_by_text("number").click()
    expect(section(page, "Read by")).to_contain_text("inverse")
    page.go_back()
    inverse.cancel()
    expect(page.locator("#details")).to_contain_text("This node has ended.")


def test_every_tab_shows_users_text_as_text(rt, url, page):
    def fail(_):
        raise ValueError(MARKUP)

    cell = rt.cell(MARKUP)[MARKUP]
    cell.set(MARKUP)
    rt.computed(lambda: cell.get(), name=f"n{MARKUP}", declassify=[MARKUP]).get()
    handler = rt.handler(fail, name=MARKUP)
    handler.send(MARKUP, id=MARKUP)
    handler.send("later", delay=600)
    pipe = Pipeline(rt, MARKUP)
    raw = pipe.source("raw")
    recording(pipe, MARKUP, raw, then=lambda span: span == days(1) and fail(span))
    publish(raw, days(0, 3))
    pipe.work()
    publish(raw, days(3))

    page.goto(url)
    page.locator("#list a", has_text=f"n{MARKUP}").click()
    expect(page.locator("#details h2")).to_have_text(f"n{MARKUP}")
    expect(section(page, "Value")).to_contain_text(MARKUP)
    section(page, "Reads").get_by_role("link").click()
    expect(page.locator("#details h2")).to_have_text(MARKUP)

    page.get_by_role("link", name="Events").click()
    expect(section(page, "Failed")).to_contain_text(f"ValueError: {MARKUP}")
    expect(section(page, "Pending")).to_contain_text("Due in 10 min.")

    page.get_by_role("link", name="Spans").click()
    expect(section(page, MARKUP).locator("table")).to_contain_text(f"ValueError: {MARKUP}")
    bars = page.get_by_role("img", name=MARKUP).locator("rect")
    quarters = bars.evaluate_all(
        "bars => bars.map(bar => [bar.className.baseVal, Math.round(bar.x.baseVal.value / 250)])"
    )
    assert quarters == [["done", 0], ["done", 2], ["dirty", 3], ["failed", 1]]
    assert page.locator("img").count() == 0


def test_one_failure_is_found_among_ten_thousand_nodes(rt, url, page):
    base = rt.cell("base", default=7777)
    rows = [rt.computed(lambda n=n: 1 / (base.get() - n), name=f"row/{n}") for n in range(10_000)]
    rt.effect(lambda: [row.get() for row in rows if row is not rows[7777]], name="report")
    with suppress(ZeroDivisionError):
        rows[7777].get()
    page.goto(url)
    expect(box(page, "row/*")).to_contain_text("10,000 computations · 1 failed")
    expect(page.locator("#list a").first).to_contain_text("row/7777")

    page.get_by_role("button", name="failed 1").click()
    expect(page.locator("#list a")).to_have_count(1)
    box(page, "row/7777").click()
    expect(section(page, "Error")).to_contain_text("ZeroDivisionError")
    page.get_by_role("button", name="failed 1").click()

    page.get_by_role("searchbox").fill("REPORT")
    box(page, "report").click()
    expect(section(page, "Reads")).to_contain_text("and 9,899 more")
    assert page.locator("*").count() < 2000
    box(page, "9,992 more").click()
    expect(page.locator("#matches")).to_have_text("9,992 of 10,002")


def test_another_site_cannot_read_it_and_a_lost_server_is_shown(rt, url, page):
    with quiesce.open("memory://") as other, serve(other, port=0) as elsewhere:
        # A page of another origin, with no policy of its own to hold it back.
        page.route(f"{elsewhere}blank", lambda route: route.fulfill(content_type="text/html"))
        page.goto(f"{elsewhere}blank")
        read = "url => fetch(url).then(response => response.status, () => 'refused')"
        assert page.evaluate(read, f"{elsewhere}api/graph") == 200
        assert page.evaluate(read, f"{url}api/graph") == "refused"

        page.goto(elsewhere)
        expect(page.locator("#caption")).to_have_text("The application declares no nodes.")
        page.route("**/api/*", lambda route: route.abort())
        expect(page.get_by_role("status")).to_contain_text("Disconnected")
        page.unroute("**/api/*")
        expect(page.get_by_role("status")).to_have_text("Connected")
        page.goto("about:blank")
