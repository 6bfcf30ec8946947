import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from flywheel.access.logins import sign_in_link
from flywheel.dashboard.access import Token
from tests.dashboard.owner import OWNERS_TOKEN
from tests.dashboard.traffic import HOSTILE, MISCOPIED

expect.set_options(timeout=60_000)
CLUSTER = "A value copied wrongly"


def tab_to(page, text):
    for _ in range(80):
        page.keyboard.press("Tab")
        if text in page.evaluate("document.activeElement.textContent.slice(0, 80)"):
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
            return
    pytest.fail(f"the Tab key never reached {text!r}")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_overview_leads_to_a_cluster_and_on_to_the_marked_evidence(shop, serve, browse):
    page = browse(serve(shop))
    page.locator(".chart rect[data-tip]").last.hover()
    expect(page.locator(".tip")).to_contain_text("31 Mar")
    page.get_by_label("Prompt").select_option("v2")
    page.wait_for_url("**/?prompt_version=v2")
    page.get_by_role("table").get_by_role("link", name=CLUSTER).click()
    expect(page.get_by_text("with the nearest known one")).to_be_visible()
    page.get_by_role("link", name=MISCOPIED).first.click()
    expect(page.locator(".turn.user mark")).to_have_text("A-1047")
    expect(page.locator(".chosen .call mark")).to_have_text("A-1042")
    assert "prompt_version=v2" in page.url


def test_the_same_way_can_be_gone_by_keyboard(shop, serve, browse):
    page = browse(serve(shop))
    tab_to(page, "Skip to the content")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.tagName") == "MAIN"
    tab_to(page, CLUSTER)
    enter(page)
    tab_to(page, MISCOPIED)
    enter(page)
    expect(page.locator(".turn.user mark")).to_be_visible()
    with page.expect_navigation():
        page.keyboard.press("/")
    page.keyboard.press("/")
    page.keyboard.type("my aunt")
    enter(page)
    expect(page.locator("tbody mark")).to_have_text(["my aunt"] * 4)


def test_hostile_text_stays_text_and_every_page_fits_a_phone(shop, serve, browse):
    address = serve(shop)
    page = browse(f"{address}/healthz", width=360)
    visits = {
        "/": {"model": HOSTILE},
        "/rates": {"by": "service"},
        "/taxonomy": {},
        "/taxonomy/class": {"name": "wrong_tool"},
        "/taxonomy/pair": {"called": HOSTILE, "due": "refund_order"},
        "/clusters": {},
        "/fixes": {},
        "/judge": {},
        "/policy": {"only_tool": HOSTILE},
        "/reviews": {},
        "/search": {"q": HOSTILE[:60]},
        "/conversation": {"id": f"hostile/?&#{HOSTILE}"},
    }
    for path, query in visits.items():
        page.goto(f"{address}{path}?{urlencode(query)}")
        text = page.locator("main").text_content()
        assert "<script>alert(2)</script>{{ 7*7 }}" in text, path
        assert not re.search("[\x1b\u202e]", text), path
        assert page.locator("main img, main script").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_signing_in_leads_to_the_page_that_was_wanted(shop, serve, browse):
    secret = "a-token-of-some-length"
    address = serve(shop, Token(secret))
    page = browse(f"{address}/taxonomy?days=7", expected_status=401)
    page.get_by_label("Token").fill("a guess")
    enter(page)
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("Token").fill(secret)
    enter(page)
    assert page.url == f"{address}/taxonomy?days=7"
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert page.context.cookies() == []


def test_the_printed_link_signs_the_browser_in_and_leaves_no_secret_behind(shop, serve, browse):
    address = serve(shop, OWNERS_TOKEN)
    page = browse(f"{address}/rates")
    expect(page.get_by_text("Open the whole address")).to_be_visible()
    page.goto(sign_in_link(address, OWNERS_TOKEN.secret))
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    assert (page.url, page.evaluate("document.referrer")) == (f"{address}/", "")


def test_both_themes_have_readable_contrast_and_the_choice_is_kept(shop, serve, browse):
    def luminance(name):
        channels = [int(part) / 255 for part in re.findall(r"\d+", page.evaluate(colour_of, name))]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.05 + 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    colour_of = "name => (document.body.style.color = `var(--${name})`, getComputedStyle(document.body).color)"
    page = browse(f"{serve(shop)}/clusters")
    for is_dark in (False, True):
        assert (luminance("page") < 0.1) == is_dark
        grounds = [luminance(name) for name in ("page", "surface", "sunken")]
        for ink in map(luminance, ("ink", "muted", "accent", "good", "warn", "bad")):
            assert min(max(ink / ground, ground / ink) for ground in grounds) >= 4.5
        if not is_dark:
            page.get_by_role("button", name="Light or dark").click()
            page.reload()


def test_the_shared_copy_can_be_navigated_from_its_file(shop, cli, browse, tmp_path):
    assert cli("report", "--html", tmp_path / "copy.html").code == 0
    page = browse((tmp_path / "copy.html").as_uri())
    title = page.get_by_role("heading", level=1)
    expect(title).to_have_text("Overview")
    page.get_by_role("link", name="Taxonomy").first.click()
    page.get_by_role("link", name="Hallucinated arg").first.click()
    page.get_by_role("table").get_by_role("link", name=CLUSTER).click()
    expect(title).to_have_text(CLUSTER)
    page.go_back()
    expect(title).to_have_text("Hallucinated arg")
    assert page.locator("script, img, form").count() == 0
