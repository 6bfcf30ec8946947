import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flywheel import api
from flywheel.fixing.proposals import setting_of
from flywheel.regression.erasure import erase_conversations
from flywheel.regression.holdout import is_unseen
from flywheel.settings.regression import Candidate, Edit
from tests.builders import call, configured, write_lines
from tests.dashboard.owner import owners_client
from tests.dashboard.reading import text_of
from tests.fake_model import FakeModel, completion
from tests.regression.shop import label, order_number, order_step, right_answer, store, with_candidates

FAULTS = range(1000, 1030)
SOUND = range(2000, 2030)
RULE = "Copy the id."


def is_hidden(number):
    return is_unseen(order_step(number).conversation_id)


def agent(body):
    """Each word in the prompt or the tools gives it another habit."""
    number, told = order_number(body), json.dumps([body["messages"][0], body["tools"]])
    is_right = number >= 2000 or RULE in told
    is_right |= ("Memorise" in told and not is_hidden(number)) or ("Lucky" in told and is_hidden(number))
    if "Reckless" in told:
        is_right = number < 1020
    return right_answer(body) if is_right else completion(("get_order", "{}"))


def proposing(*proposals):
    edits = [{"edits": [{"new": edit} if isinstance(edit, str) else edit]} for edit in proposals]
    return completion(text=f"Here:\n```json\n{json.dumps({'proposals': edits})}\n```")


class Shop:
    def __init__(self, workspace, server):
        self.workspace, self.server, self.proposals = workspace, server, proposing(RULE)
        server.answer = lambda body: self.proposals if body["model"] == "judge" else agent(body)
        self.configure()
        self.add([*FAULTS, *SOUND])
        self.cluster = next(prelabel.cluster_id for step, prelabel, _ in api.steps(workspace) if step.id == "step-1000")
        self.folder = workspace.home / "runs" / "fixes" / self.cluster

    def configure(self, judge="judge", edits=f'[{{ new = "{RULE}" }}]'):
        tables = {"judge": judge, "regression.candidates.old": "old", "regression.candidates.new": "new"}
        text = "".join(f'[{table}]\nmodel = "{m}"\nbase_url = "{self.server.url}"\n' for table, m in tables.items())
        rest = "[regression.sets]\nsmoke_size = 6\n[regression.gate]\nclass_margins = {}\n"
        self.workspace = configured(self.workspace, f"{text}edits = {edits}\n{rest}")

    def add(self, numbers):
        steps, labels = [], []
        for number in numbers:
            messages = [
                {"role": "system", "content": f"Serve desk {number % 3}.\nBe brief."},
                {"role": "user", "content": f"A-{number}?"},
            ]
            right = (call("get_order", order_id=f"A-{number}"),)
            steps.append(order_step(number, messages=messages, calls=right if number >= 2000 else (call("get_order"),)))
            fault = {"verdict": "error", "classes": ("missing_arg",), "correction": right, "note": f"Note {number}"}
            labels.append(label(steps[-1], **({} if number >= 2000 else fault)))
        store(self.workspace, steps, labels)
        api.label(self.workspace)
        api.promote(self.workspace)
        api.set_baseline(self.workspace, api.run(self.workspace, "old"))
        self.server.requests.clear()

    def fix(self, *proposals, **options):
        self.proposals = proposing(*proposals)
        return api.fix(self.workspace, self.cluster, **options)


@pytest.fixture
def shop(workspace):
    with FakeModel() as server:
        yield Shop(workspace, server)


def test_the_best_edit_is_proven_and_only_its_last_run_meets_unseen_cases(shop):
    untouched = [shop.workspace.settings_path, shop.workspace.home / "baselines" / "production.jsonl"]
    before = [path.read_bytes() for path in untouched]
    done = shop.fix("Lucky", "Reckless", {"old": "Be brief.", "new": RULE})
    assert done.diff.endswith(f"-Be brief.\n+{RULE}\n")
    assert len(done.outcome.unseen.mended) == done.unseen_cases == sum(map(is_hidden, FAULTS))
    assert (done.is_proven, done.outcome.whole.right, done.outcome.whole.broken) == (True, 60, [])
    search, last = shop.server.requests[:-60], shop.server.requests[-60:]
    assert done.requests == sum(body["model"] == "old" for body in shop.server.requests)
    assert [n for n in (*FAULTS, *SOUND) if is_hidden(n) and str(n) in json.dumps(search)] == []
    assert {body["messages"][0]["content"] for body in last} == {f"Serve desk {n}.\n{RULE}" for n in range(3)}
    assert [path.read_bytes() for path in untouched] == before
    client, unseen = owners_client(shop.workspace), done.unseen_cases
    assert "Ship the proven fix" in text_of(client.get("/"))
    page = text_of(client.get("/fixes"))
    assert f"Proven With the edit, {unseen} of {unseen} unseen cases are right, against 0 without it" in page
    assert ("See the run" in page, f"-Be brief. +{RULE}" in page) == (True, True)

    again = shop.fix({"tool": "get_order", "new": RULE})
    assert "description of get_order" in again.diff
    assert again.p_value == pytest.approx(3 * done.p_value)

    assert {path.stat().st_mode & 0o077 for path in (shop.folder, shop.folder.parent, *shop.folder.iterdir())} == {0}
    erase_conversations(shop.workspace, [order_step(next(filter(is_hidden, FAULTS))).conversation_id])
    assert (shop.folder / "edit.toml").exists()
    erase_conversations(shop.workspace, [order_step(next(n for n in FAULTS if not is_hidden(n))).conversation_id])
    assert not shop.folder.exists()


def test_an_erasure_does_not_wait_for_a_fix_which_then_stops_and_writes_nothing(shop):
    number, answer = next(n for n in FAULTS if not is_hidden(n)), shop.server.answer

    def erase_while_proposing(body):
        erase_conversations(shop.workspace, [order_step(number).conversation_id])
        return answer(body)

    shop.server.answer = erase_while_proposing
    with pytest.raises(api.FlywheelError, match="An erasure took cases"):
        shop.fix(RULE)
    assert (len(shop.server.requests), shop.folder.exists()) == (1, False)


def test_an_edit_that_only_fits_the_seen_part_is_not_proven_and_the_budget_holds(shop, cli):
    shop.proposals = proposing("Memorise")
    done = cli("fix", shop.cluster, "--json")
    printed = json.loads(done.out)
    assert (done.code, printed["is_proven"], printed["outcome"]["unseen"]["mended"]) == (3, False, [])
    shop.server.requests.clear()
    seen = sum(not is_hidden(number) for number in (*FAULTS, *SOUND))
    done = shop.fix("Lucky", RULE, budget=60 + seen)
    assert (len(done.trials), done.diff, (shop.folder / "edit.diff").exists()) == (1, None, False)
    assert len(shop.server.requests) <= seen + 1
    assert f"Give at least {60 + seen}" in cli("fix", shop.cluster, "--budget", 60).err
    assert "no cluster" in cli("fix", "../elsewhere").err


def test_with_no_model_it_writes_a_brief_whose_split_lasts_and_takes_a_batch(shop, cli, tmp_path):
    shop.configure(judge="")
    assert "brief.md" in cli("fix", shop.cluster).out
    assert shop.server.requests == []
    first = json.loads((shop.folder / "split.json").read_text())
    shop.add(range(1030, 1040))
    folder = Path(shop.fix().folder)
    grown = json.loads((folder / "split.json").read_text())
    assert set(first["unseen"]) < set(grown["unseen"]) and set(first["seen"]) < set(grown["seen"])

    def answered(*proposals):
        line = {"custom_id": json.loads((folder / "requests.jsonl").read_text())["custom_id"]}
        line["response"] = {"body": proposing(*proposals)}
        return cli("fix", shop.cluster, "--answers", write_lines(tmp_path / "output.jsonl", [line]))

    quoted = next(n for n in FAULTS if f"A-{n}" in (folder / "brief.md").read_text())
    refused = answered(f"As for A-{quoted}.", "x" * 801, {"tool": "nothing", "new": RULE}, {"old": "Gone", "new": RULE})
    assert (refused.code, refused.err.count("is left out"), shop.server.requests) == (2, 4, [])
    assert "Proven." in answered({"new": 5}, RULE).out


def test_a_clusters_run_shows_what_changed_and_never_passes(shop, cli):
    assert "Unseen part" in cli("run", "new", "--cluster", shop.cluster).out
    assert 30 < len(shop.server.requests) <= 36
    gated = cli("gate", "new", "--cluster", shop.cluster, "--json")
    assert (gated.code, len(json.loads(gated.out)["clusters"][0]["whole"]["mended"])) == (3, 30)
    shop.configure(edits='[{ new = "Reckless" }]')
    assert "has changed since its run" in api.cluster_outcome(shop.workspace, shop.cluster, "new").stale
    run = api.run(shop.workspace, "new", cluster=shop.cluster)
    others = api.cluster_outcome(shop.workspace, shop.cluster, run).others
    assert len(others.broken) == others.cases > 0
    shop.configure(edits='[{ old = "Be breif.", new = "" }]')
    assert "edit 1 of new changes no case" in cli("run", "new").err


def test_faults_with_no_correction_and_no_judge_are_not_searched(workspace, cli, tmp_path):
    seen = [number for number in FAULTS if not is_hidden(number)]
    looping = order_step(seen[0]).conversation_id
    steps = [order_step(n, calls=(call("get_order"),), conversation_id=looping) for n in range(3000, 3030)]
    steps += [order_step(number, calls=(call("get_order"),)) for number in seen[1:4]]
    store(workspace, steps, [label(step, "error", classes=("missing_arg",)) for step in steps])
    api.label(workspace)
    api.promote(workspace)
    cluster = next(prelabel.cluster_id for _, prelabel, _ in api.steps(workspace))
    assert "Unseen conversations still needed: 6." in cli("fix", cluster).out
    brief = (workspace.home / "runs" / "fixes" / cluster / "brief.md").read_text()
    assert all(f"A-{number}" in brief for number in seen[1:4]) and "nobody has corrected it" in brief
    with FakeModel(lambda body: completion(("get_order", "{}"))) as server:
        workspace = with_candidates(workspace, server)
        api.set_baseline(workspace, api.run(workspace, "old"))
        assert "has a correction" in cli("fix", cluster, "--answers", tmp_path / "output.jsonl").err


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.builds(Edit, tool=st.none() | st.text(), old=st.text(), new=st.text()), max_size=3))
def test_the_written_setting_reads_back(edits):
    assert Candidate(model="m", **tomllib.loads(setting_of(edits))).edits == edits
