"""The rules of policy.yaml, the steps that broke them, and the drafts that wait for a person."""

from flywheel.core.policy import load_policy
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Page, View, Visit
from flywheel.store.flagged_steps import Flags, rule_flags, rule_steps
from flywheel.store.rule_drafts import read_drafts

_STEPS_A_PAGE = 25


def policy(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Policy")
    written, chosen = load_policy(visit.workspace.home), visit.query.get("rule")
    with visit.workspace.store.reading() as connection:
        flags, drafts = rule_flags(connection, visit.selection), read_drafts(connection)
        page = visit.page_from(lambda *place: rule_steps(connection, visit.selection, chosen, *place), _STEPS_A_PAGE)
    # A rule that was taken out of the file keeps its findings until the next labelling.
    names = sorted({*written.rules, *flags}, key=lambda name: (-flags.get(name, Flags()).steps, name))
    context = {
        "rules": [(name, written.rules.get(name), flags.get(name, Flags())) for name in names],
        "chosen": chosen,
        "drafts": drafts,
        "tools": written.tools,
        "page": None if visit.is_shared else page,
    }
    lead = "What must hold when a tool is called. A broken rule is a suspicion until a person confirms it."
    return View("policy.html", "Policy", context, lead=lead)


PAGES = [Page("/policy", policy, is_filtered=True, is_shared=True)]
