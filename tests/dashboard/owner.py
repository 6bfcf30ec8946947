from starlette.testclient import TestClient

from flywheel.dashboard.access import Token
from flywheel.dashboard.app import build_app

OWNERS_TOKEN = Token("the-token-of-the-owner", is_shared=False)


def owners_client(workspace):
    headers = {"Authorization": f"Bearer {OWNERS_TOKEN.secret}"}
    return TestClient(build_app(workspace, OWNERS_TOKEN), "http://localhost", headers=headers)
