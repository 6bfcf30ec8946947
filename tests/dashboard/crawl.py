"""Following the dashboard's links under each kind of filter, as a reader would."""

import html
import re
from collections import Counter
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

from flywheel.dashboard.filters import CHOSEN, FILTER_NAMES
from flywheel.dashboard.navigation import PAGES
from flywheel.dashboard.sharing import shared_copy
from flywheel.insights.live import Insights
from tests.dashboard.owner import owners_client


def crawl(workspace, alike=1, filtered=True):
    """Fails on any page that is not served, and gives the paths that were.

    Links are alike if they differ only in their values, as those of a table's rows do. Under each filter it follows
    `alike` of them, and with no filter those of every cluster and class too.
    """
    client, filters = owners_client(workspace), kinds_of_filter(workspace) * filtered
    plain = _follow(client, [("/", {})], alike, {"/cluster", "/taxonomy/class"})
    # The filter bar sets any filter on any page, also on one whose subject it leaves out.
    starts = [(path, query) for path, query in plain if PAGES[path].is_filtered and not set(query) & set(FILTER_NAMES)]
    for chosen in filters:
        _follow(client, [(path, query | chosen) for path, query in starts], alike, known=plain)
    for chosen in filters[:2]:  # those that `report --html` takes
        copy = shared_copy(workspace, chosen, {})
        assert set(re.findall('href="(.*?)"', copy)) <= {f"#{id}" for id in re.findall(' id="(.*?)"', copy)}
    return {path for path, _ in plain}


def kinds_of_filter(workspace):
    view = Insights(workspace).view()
    first, last = (view.periods[0], view.periods[-1]) if view.periods else (view.as_of.date(),) * 2
    rarest = [{name: view.choices[name][-1] if view.choices[name] else "absent"} for name in CHOSEN]
    return [
        {"until": str(first + (last - first) / 3)},
        {"days": "1"},
        {"since": str(last + timedelta(days=2))},  # no step is that late
        *(chosen for chosen in rarest if len(view.choices[next(iter(chosen))]) != 1),
        {"prompt_version": next(iter(view.choices["prompt_version"]), "(none)"), "tool": "(none)"},
    ]


def _follow(client, starts, alike, whole=(), known=()):
    """`known` are pages that were seen with no filter. Those that take none are not asked for again."""
    seen, followed, waiting = set(), Counter(), []
    settled = {path for path, _ in known if not PAGES[path].is_filtered and not path.endswith(".csv")} - {
        "/conversation"
    }

    def add(path, query):
        own = tuple(sorted(name for name in query if name not in FILTER_NAMES))
        kind = path, own, query.get("by"), query.get("list")
        is_wanted = followed[kind] < alike or (path in whole and len(query) == 1)
        if is_wanted and path not in settled and (key := (path, *sorted(query.items()))) not in seen:
            seen.add(key)
            followed[kind] += 1
            waiting.append((path, query))

    for start in starts:
        add(*start)
    for path, query in waiting:
        response = client.get(url := f"{path}?{urlencode(query)}")
        assert response.status_code == 200, (url, re.findall('role="alert">.*?</p>', response.text, re.DOTALL))
        assert not re.search(r"> ?None ?<|\bnan\b", response.text) or path.endswith(".csv"), url
        for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', response.text)):
            target, _, parameters = link.partition("?")
            add(target, dict(parse_qsl(parameters)))
    return waiting
