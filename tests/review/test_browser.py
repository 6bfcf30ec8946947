"""An annotator at work in Argilla's real UI."""

import pytest
from playwright.sync_api import expect

from flywheel.core.messages import Call
from flywheel.regression.promote import promote
from flywheel.regression.sets import load_set
from flywheel.review.reviewer import Login, open_reviewer
from flywheel.review.status import record_links
from flywheel.review.sync import pull, push
from tests.argilla_server import shared_server
from tests.builders import call, step, tool
from tests.review.browser import signed_in
from tests.review.support import dataset_id, drawn, said, standing, verdicts

expect.set_options(timeout=90_000)

MARKUP = (
    '<img src="/planted.png" onerror="window.ran = 1"><script>window.ran = 2</script>\n```\n'
    "![picture](/planted.png) **bold** [link](/planted) $$x^2$$ &lt;b&gt; {{7*7}}\n````\n"
    '</code></pre><svg onload="window.ran = 3"></svg><iframe src="/planted"></iframe>'
)


@pytest.fixture(scope="module")
def page():
    server, outside = shared_server(), []
    with signed_in(Login(server.url(), "owner", server.password), outside) as page:
        yield page
    assert outside == []


def open_record(page, workspace, step_id):
    page.goto(record_links(workspace, [step_id])[step_id])
    expect(page.get_by_text(f"step {step_id}")).to_be_attached()


def submitting(page):
    return page.expect_response(lambda reply: "/responses" in reply.url and reply.ok)


def test_one_key_accepts_the_suggestion(workspace, argilla, page):
    workspace = drawn(workspace, [step("suspect")], suspects={"suspect"})
    push(workspace)
    open_record(page, workspace, "suspect")
    expect(page.get_by_text("order_id does not occur in the conversation")).to_be_visible()
    with submitting(page):
        page.keyboard.press("Enter")
    pull(workspace)

    label = standing(workspace)["suspect"]
    assert (label.verdict, label.classes, label.correction) == ("error", ("wrong_value",), None)


def test_a_correction_typed_in_the_ui_is_in_the_next_set_version(workspace, argilla, page):
    workspace = drawn(workspace, [step("wrong", "Where is order B-7731?")])
    push(workspace)
    open_record(page, workspace, "wrong")
    page.click("label[for='verdict_error']")
    page.click("label[for='classes_wrong_value']")
    box = page.locator(".content__text", has_text="get_order")
    box.click()
    page.keyboard.press("Control+End")
    for _ in 'A-1042"}}':
        page.keyboard.press("Backspace")
    page.keyboard.type('B-7731"}}')
    with submitting(page):
        page.click("button.button--submit")
    pull(workspace)

    assert standing(workspace)["wrong"].correction == (Call("get_order", '{"order_id": "B-7731"}'),)
    [case] = load_set(workspace, promote(workspace).version).cases
    [[expected]] = case.expect.answers
    assert (expected.name, expected.arguments) == ("get_order", {"order_id": "B-7731"})


def test_disagreeing_with_a_suggestion_and_a_colleague_leads_to_a_tie_break(workspace, argilla, page):
    workspace = drawn(workspace, [step("moot")], suspects={"moot"}, double_share=1)
    push(workspace)
    open_reviewer(workspace).submit("ana", [said("moot", "error")])
    open_record(page, workspace, "moot")
    page.click("label[for='verdict_ok']")
    with submitting(page):
        page.click("button.button--submit")
    pull(workspace)
    assert verdicts(workspace) == {"moot": "cannot_tell"}

    page.goto(f"{argilla.url}/dataset/{dataset_id(argilla, 'tie-break')}/annotation-mode")
    expect(page.get_by_text("The reviewers disagree.")).to_contain_text("owner: ok")
    page.click("label[for='verdict_ok']")
    with submitting(page):
        page.click("button.button--submit")
    pull(workspace)
    assert (standing(workspace)["moot"].verdict, standing(workspace)["moot"].classes) == ("ok", ())


def test_markup_stays_text(workspace, argilla, page):
    messages = [{"role": role, "content": MARKUP} for role in ("system", "user", "assistant", "tool", "user")]
    calls = (call(MARKUP, result=MARKUP, text=MARKUP), Call("other", MARKUP))
    tools = [tool(MARKUP, MARKUP, text="string"), tool("unused", MARKUP)]
    marked = step("marked", messages=messages, text=MARKUP, model=MARKUP, tools=tools, calls=calls)
    workspace = drawn(workspace, [marked])
    push(workspace)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_record(page, workspace, "marked")
    page.locator(".content__text", has_text="planted").click()

    assert page.locator("pre code").first.text_content().strip() == MARKUP
    assert page.locator("[src*=planted], [href*=planted], iframe, svg[onload], .katex").count() == 0
    page.click("label[for='verdict_error']")
    with submitting(page):
        page.click("button.button--submit")
    assert page.evaluate("window.ran") is None
    assert [url for url in requests if "planted" in url] == []
    assert pull(workspace).returned == 0, "the untouched call came back as it was sent"
