"""A dashboard to ask directly, and one to see in a browser."""

import shutil
import socket
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from flywheel.access.logins import sign_in_link
from flywheel.dashboard.server import server_of
from flywheel.workspace import Workspace
from tests.dashboard import traffic
from tests.dashboard.owner import OWNERS_TOKEN, owners_client

_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def client(workspace):
    return owners_client(workspace)


@pytest.fixture
def serve(tab):
    """Serves a workspace on a free port until the test ends, and gives its address. With no token, it signs in."""

    def start(workspace, token=None):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = server_of(workspace, token or OWNERS_TOKEN)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        if not token:
            tab.request.get(sign_in_link(address, OWNERS_TOKEN.secret), max_redirects=0)
        return address

    with ExitStack() as stack:
        yield start
    tab.context.clear_cookies()


# Not for the session: while Playwright runs, no other test in this process could start it or an event loop.
@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser.new_page(locale="en-US")  # a new window costs more than most tests
        browser.close()


@pytest.fixture
def browse(tab, serve):
    """Opens an address. The test fails on a console error, a dialog, or a request to anywhere else."""
    problems = []

    def open_page(url, width=1440, expected_status=None):
        def block(route):
            problems.append(f"request to {route.request.url}")
            route.abort()

        def note(message):
            if message.type == "error" and f"status of {expected_status}" not in message.text:
                problems.append(message.text)

        stack.close()
        own = url if url.startswith("file:") else "/".join(url.split("/")[:3]) + "/"
        tab.route(lambda address: not address.startswith(own), block)
        stack.callback(tab.unroute_all)
        listeners = {
            "console": note,
            "pageerror": lambda error: problems.append(str(error)),
            "dialog": lambda dialog: (problems.append("a dialog opened"), dialog.dismiss()),
        }
        for event, listener in listeners.items():
            tab.on(event, listener)
            stack.callback(tab.remove_listener, event, listener)
        tab.set_default_timeout(60_000)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(url)
        return tab

    with ExitStack() as stack:
        yield open_page
    assert problems == []


@pytest.fixture(scope="session")
def labelled_store(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("shop"))
    traffic.fill(workspace)
    return workspace.home / "store.duckdb"


@pytest.fixture
def shop(workspace, labelled_store):
    """The test's workspace, holding what traffic.py describes."""
    shutil.copy(labelled_store, workspace.home)
    return workspace
