"""An annotator at work in Argilla's real UI."""

import html
import re

import pytest
from playwright.sync_api import expect

from flywheel.core.messages import Call
from flywheel.regression.promote import promote
from flywheel.regression.sets import load_set
from flywheel.review.reviewer import Login, open_reviewer
from flywheel.review.sync import pull, push
from tests.argilla_server import shared_server
from tests.builders import call, step, tool
from tests.dashboard.owner import owners_client
from tests.review.browser import page_of, signed_in
from tests.review.support import conversation, dataset_id, drawn, respond, shown, standing, verdicts

expect.set_options(timeout=90_000)

MARKUP = (
    '<img src="/planted.png" onerror="window.ran = 1"><script>window.ran = 2</script>\n```\n'
    "![picture](/planted.png) **bold** [link](/planted) $$x^2$$ &lt;b&gt; {{7*7}}\n````\n"
    '\n\n</div></style></details>" onclick="window.ran = 4"\u2028\n\n# '
    '</code></pre><svg onload="window.ran = 3"></svg><iframe src="/planted"></iframe>'
)


@pytest.fixture(scope="module")
def page():
    server, outside = shared_server(), []
    with signed_in(Login(server.url(), "owner", server.password), outside) as page:
        yield page
    assert outside == []


def open_record(page, workspace, step_id):
    """By the link on the step's page in the dashboard."""
    shown = owners_client(workspace).get("/conversation", params={"id": step_id}).text
    page.goto(html.unescape(re.search(r'href="([^"]*)">Open in Argilla', shown)[1]))
    expect(page.locator(".fields")).to_contain_text(f"step {step_id}")
    expect(page.locator("#flywheel-message")).to_be_attached()


def submitting(page):
    return page.expect_response(lambda reply: "/responses" in reply.url and reply.ok)


def submit(page):
    with submitting(page):
        page.click("button.button--submit")


def open_queue(page, argilla, queue="review"):
    page.goto(f"{argilla.url}/dataset/{dataset_id(argilla, queue)}/annotation-mode")
    expect(message(page)).to_be_attached()


def test_a_mended_call_becomes_a_case_and_its_answer_can_still_be_edited(workspace, argilla, page):
    workspace = drawn(workspace, [step("wrong", "Where is order B-7731?")])
    push(workspace)
    invalid = '{"name": "get_order", "arguments": {"order_id": "B-7731"'
    respond(
        argilla,
        workspace,
        shown(argilla)["wrong"],
        "owner",
        verdict="error",
        classes=["wrong_tool"],
        correction=invalid,
    )
    pull(workspace)
    open_queue(page, argilla, "correction")
    expect(page.get_by_text("cannot be used.")).to_contain_text("Type }} at its end.")
    page.locator(".content__text", has_text="get_order").click()
    page.keyboard.press("Control+End")
    page.keyboard.type("}}")
    submit(page)
    pull(workspace)
    open_record(page, workspace, "wrong")
    for name in ("wrong_tool", "wrong_value"):
        page.click(f"label[for='classes_{name}']")
    submit(page)
    pull(workspace)

    label = standing(workspace)["wrong"]
    assert (label.classes, label.correction) == (("wrong_value",), (Call("get_order", '{"order_id": "B-7731"}'),))
    [case] = load_set(workspace, promote(workspace).version).cases
    [[expected]] = case.expect.answers
    assert (expected.name, expected.arguments) == ("get_order", {"order_id": "B-7731"})


def test_two_readers_of_a_conversation_differ_and_the_tie_break_decides_all_of_the_label(workspace, argilla, page):
    workspace = drawn(workspace, conversation(length=2), double_share=1, whole=True)
    push(workspace)
    [record] = shown(argilla, "double-review, conversations").values()
    respond(argilla, workspace, record, verdict="ok")
    respond(
        argilla,
        workspace,
        record,
        "ben",
        verdict="error",
        faulty_steps=["2"],
        classes=["wrong_tool"],
        correction="no call",
    )
    assert pull(workspace).sent == 1
    assert verdicts(workspace) == {"chat-1": "ok", "chat-2": "cannot_tell"}

    open_queue(page, argilla, "tie-break")
    expect(page.get_by_text("The reviewers disagree.")).to_contain_text("ben: error wrong_tool")
    with submitting(page):
        press(page, "2", "Space", "Enter")
    respond(argilla, workspace, record, "ben", "discarded")
    pull(workspace)
    label = standing(workspace)["chat-2"]
    assert (label.author, label.verdict, label.classes, label.correction) == ("owner", "error", ("wrong_value",), None)


def test_another_spelling_of_a_name_cannot_give_the_second_opinion(workspace, argilla, page):
    workspace = drawn(workspace, [step("a"), step("b")], double_share=1)
    push(workspace)
    respond(argilla, workspace, shown(argilla, "double-review")["a"], "ana", verdict="ok")
    with page_of(page.context.browser, open_reviewer(workspace).add_annotator("Ana"), []) as hers:
        open_queue(hers, argilla, "double-review")
        expect(hers.locator(".fields")).to_contain_text("step b")
        expect(hers.get_by_text("1 of 1")).to_be_visible()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def message(page):
    return page.locator("#flywheel-message")


def test_twenty_records_by_keyboard_get_the_verdicts_that_were_typed(workspace, argilla, page):
    names = [f"s{number:02}" for number in range(20)]
    workspace = drawn(workspace, [step(name) for name in names], suspects=names[::3], audits=names[1::3])
    push(workspace)
    open_queue(page, argilla)
    keys = {"ok": "1", "error": "2", "cannot_tell": "3"}
    typed = {}
    for turn in range(20):
        expect(page.locator(".fields")).to_contain_text(re.compile(f"step (?!{'|'.join(typed) or 'none'})s"))
        name = re.search(r"step (s\d\d)", page.locator(".fields").text_content())[1]
        typed[name] = list(keys)[names.index(name) // 3 % 3]  # every verdict meets every suggestion
        if turn % 4 == 1:  # reading takes the focus from the form
            page.get_by_text("Tools (2)").click()
        second_thoughts = {2: ["2"], 3: [keys[typed[name]]]}.get(turn % 4, [])
        with submitting(page):
            press(
                page, *([] if name == "s12" else [*second_thoughts, keys[typed[name]]]), "Enter"
            )  # s12 is as suggested
    pull(workspace)

    assert verdicts(workspace) == typed
    for name, label in standing(workspace).items():
        assert label.classes == ("wrong_value",) * (name in names[::3] and label.verdict == "error")
        assert label.correction is None


def test_an_answer_that_is_not_saved_is_shown_so_and_kept(workspace, argilla, page):
    workspace = drawn(workspace, [step("a"), step("b")])
    push(workspace)
    open_queue(page, argilla)
    first = re.search(r"step ([ab])\b", page.locator(".fields").text_content())[1]
    press(page, "2")
    page.click("label[for='classes_wrong_tool']")
    for fail, cause in [
        (lambda route: route.abort("connectionrefused"), "does not answer"),
        (lambda route: route.fulfill(status=200, content_type="text/html", body="Sign in"), "refused it"),
        (lambda route: route.fulfill(status=502, content_type="text/html", body="Bad Gateway"), "does not answer"),
    ]:
        page.route("**/responses", fail, times=1)
        press(page, "Enter")
        expect(message(page)).to_contain_text(f"Not saved: the server {cause}")
        expect(page.locator("button.button--submit")).to_be_enabled()
        expect(page.locator(".fields")).to_contain_text(f"step {first}")
    page.reload()
    expect(message(page)).to_contain_text("was not saved")

    # Keys that are typed ahead, while this one is being saved, must not submit the next record's suggestion.
    held = []
    page.route("**/responses", lambda route: held.append(route), times=1)
    with page.expect_request("**/responses"):
        press(page, "Enter")
    press(page, "2")
    with submitting(page):
        held[0].continue_()
    expect(page.locator(".fields")).not_to_contain_text(f"step {first}")
    press(page, "Enter")
    expect(message(page)).to_contain_text("Choose the verdict again")
    pull(workspace)
    assert {name: (label.verdict, label.classes) for name, label in standing(workspace).items()} == {
        first: ("error", ("wrong_tool",))
    }


def test_a_conversation_is_read_once_and_each_step_gets_its_label(workspace, argilla, page):
    workspace = drawn(workspace, conversation(length=12), suspects={"chat-1"}, whole=True)
    push(workspace)
    open_record(page, workspace, "chat-5")
    in_view = page.locator(".fields").inner_text()
    assert [in_view.count(text) for text in ("And order B-2?", "parcel 2 has", "does not occur", "only when")] == [
        1
    ] * 4
    expect(page.locator("[aria-label='Question: faulty_steps'] label:visible")).to_have_count(12)
    expect(page.locator("[aria-label='Question: classes'] label:visible")).to_have_count(6)

    press(page, "2", "Enter")
    expect(message(page)).to_contain_text("Mark the steps")
    page.click(".step-1 > label")
    press(page, "1", "2")
    for label in ("classes_wrong_value", "classes_unneeded_call", "missed_steps_4", "unsure_steps_7"):
        page.click(f"label[for='{label}']")
    press(page, "Enter")
    expect(message(page)).to_contain_text("Delete those that do not fit")
    box = page.locator("[aria-label='Question: correction'] .content__text")
    text = box.inner_text().replace("1 (wrong value, unneeded call)", "1 (wrong value)").replace('"B-1"', '"A-1042"')
    box.fill(re.sub(r"12 \(.*", "12 (unneeded call): no call", text))
    submit(page)
    assert pull(workspace).labels == 12

    labels = {int(name[5:]): label for name, label in standing(workspace).items() if label.verdict != "ok"}
    assert {number: (label.verdict, label.classes, label.correction) for number, label in labels.items()} == {
        1: ("error", ("wrong_value",), (Call("get_order", '{"order_id": "A-1042"}'),)),
        4: ("error", ("missing_call",), None),
        7: ("cannot_tell", (), None),
        12: ("error", ("unneeded_call",), ()),
    }
    cases = load_set(workspace, promote(workspace).version).cases
    expected = [made.arguments for case in cases for answer in case.expect.answers for made in answer]
    assert {"order_id": "A-1042"} in expected and {"order_id": "B-1"} not in expected


@pytest.mark.parametrize("whole", [False, True])
def test_markup_stays_text(workspace, argilla, page, whole):
    messages = [{"role": role, "content": MARKUP} for role in ("system", "user", "assistant", "tool", "user")]
    calls = (call(MARKUP, result=MARKUP, text=MARKUP), Call("other", MARKUP))
    tools = [tool(MARKUP, MARKUP, text="string"), tool("unused", MARKUP)]
    marked = step("marked", messages=messages, text=MARKUP, model=MARKUP, tools=tools, calls=calls)
    workspace = drawn(workspace, [marked], suspects={"marked"}, whole=whole)
    push(workspace)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_record(page, workspace, "marked")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    page.click("label[for='faulty_steps_1']" if whole else "label[for='verdict_cannot_tell']")
    page.locator(".content__text", has_text="planted").click()

    assert page.locator(".user .text").first.text_content().split() == MARKUP.split()
    elements = page.locator(".flywheel *").evaluate_all("all => all.map(element => element.localName)")
    assert set(elements) <= {"div", "span", "b", "details", "summary", "label", "ul", "li", "style"}
    assert page.locator("[src*=planted], [href*=planted], svg[onload], [onclick], .katex").count() == 0
    assert [frame.content().count("planted") for frame in page.frames[1:]] == [0], "only our own script has a frame"
    if not whole:
        page.click("label[for='verdict_error']")
    submit(page)
    assert page.evaluate("window.ran") is None
    assert [url for url in requests if "planted" in url] == []
    assert pull(workspace).returned == 0, "the untouched call came back as it was sent"
    assert (verdicts(workspace), standing(workspace)["marked"].correction) == ({"marked": "error"}, None)
