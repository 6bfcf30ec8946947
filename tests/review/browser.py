"""Argilla's UI in the Chromium on PATH, or else in the one from `playwright install chromium`."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def signed_in(login, outside):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield page_of(browser, login, outside)
        browser.close()


def page_of(browser, login, outside):
    """A page that reaches only Argilla. The addresses of other requests are added to `outside`."""

    def block(route):
        outside.append(route.request.url)
        route.abort()

    page = browser.new_page(viewport={"width": 1440, "height": 1000}, locale="en-US")
    page.set_default_timeout(90_000)
    page.route(lambda url: not url.startswith(f"{login.url}/"), block)
    page.goto(f"{login.url}/sign-in")
    page.fill("input[name=Username]", login.user)
    page.fill("input[name=Password]", login.password)
    page.click("button[type=submit]")
    page.wait_for_url(lambda url: "sign-in" not in url)
    return page
