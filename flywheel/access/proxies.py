"""Keeps calls to this machine away from HTTP_PROXY and its like, in every library and in child processes."""

import os
from urllib.request import getproxies

from flywheel.access.origins import loopback_host

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def exempt_loopback(url: str | None = None) -> None:
    """Add this machine to NO_PROXY. Call it before a client is made. The SDK never does: it uses no proxy.

    NO_PROXY has no ranges that all libraries read, so an address such as 127.0.0.2 is exempt when `url` names it, or
    a variable such as FLYWHEEL_WEBHOOK_URL does.
    """
    proxies = getproxies()
    exempt = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if not proxies or exempt == ["*"]:
        return
    urls = [url or "", *(value for name, value in os.environ.items() if name.endswith("_URL"))]
    hosts = dict.fromkeys([*exempt, *_THIS_MACHINE, *filter(None, map(loopback_host, urls))])
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)
    # Written back, since NO_PROXY alone would hide macOS's system proxies. httpx makes no client at all, even for
    # loopback, while a proxy is written socks://, as GNOME writes it.
    for scheme in proxies.keys() & {"http", "https", "all"}:
        os.environ[f"{scheme}_proxy"] = proxies[scheme].replace("socks://", "socks5://", 1)
