"""A record as a chat: what is in view, what is folded, and that all of it is text."""

import json
from dataclasses import replace
from html.parser import HTMLParser

from flywheel.connectors.argilla import markup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from flywheel.core.messages import Call, Message
from flywheel.records import Finding, Prelabel
from flywheel.review.chat import chat_of_conversation, chat_of_step
from flywheel.review.hints import Hint, hints_for
from tests.builders import call, step
from tests.review.support import conversation

POLICY = """# Refunds of an order
Greet the customer by their name.
Refund an order only within thirty days of its delivery.
Never give advice about other shops."""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.in_view, self.folds = [], "", 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))
        self.folds += {"details": 1, "style": 1, "summary": -1}.get(tag, 0)

    def handle_endtag(self, tag):
        self.folds -= {"details": 1, "style": 1, "summary": -1}.get(tag, 0)

    def handle_data(self, data):
        self.in_view += "" if self.folds else data


def fields_with(text):
    messages = [{"role": role, "content": text} for role in ("system", "user", "assistant", "tool")]
    made = step(messages=messages, text=text, calls=(call(text, text, value=text), Call("f", text)))
    chat = chat_of_step(made, [Hint(text, text)])
    return [markup.conversation(chat), markup.references(chat), markup.notice(text)]


@given(st.lists(st.sampled_from([*"`<>&\"'$*[ \n\r\0\ud800\u2028", "</div>", "<a b=", "\n\n"]), max_size=8))
def test_no_text_becomes_markup(pieces):
    for field, plain in zip(fields_with("x" + "".join(pieces)), fields_with("x"), strict=True):
        [block] = MarkdownIt().parse(field.encode().decode())
        assert (block.type, block.content) == ("html_block", field)
        assert Page(field).tags == Page(plain).tags


def test_each_message_is_shown_once_and_the_steps_in_question_are_numbered():
    steps = conversation(length=4)
    chat = chat_of_conversation(steps, ["chat-2", "chat-4"], {})
    assert [turn.number for turn in chat.turns if turn.calls] == [None, 1, None, 2]
    assert [turn.role for turn in chat.turns] == ["user", "assistant"] * 4
    assert Page(markup.conversation(chat)).in_view.count('get_order(order_id: "B-2") → parcel 2 has shipped') == 1


def test_long_results_far_turns_and_the_instructions_are_folded_and_not_lost():
    last = conversation(length=20)[-1]
    last = replace(last, calls=(call("get_order", json.dumps({"items": ["teapot"] * 100}), order_id="B-20"),))
    chat = chat_of_step(last)
    html = markup.conversation(chat) + markup.references(chat)
    in_view = Page(html).in_view
    assert all(text in in_view for text in ("Where is order A-1042?", "And order B-20?", "parcel 19 has"))
    assert all(text in html and text not in in_view for text in ("teapot", "parcel 3 has", "only when"))


def test_a_huge_conversation_makes_a_record_of_bounded_size():
    messages = [{"role": ("user", "assistant")[number % 2], "content": "word " * 400} for number in range(3000)]
    assert len(markup.conversation(chat_of_step(step(messages=messages)))) < 500_000


def test_a_suspected_step_has_its_values_sources_and_the_sentence_that_bears_on_it():
    lookup = call("get_order", order_id="A-1042")
    messages = [
        Message.of("system", POLICY),
        Message.of("user", "Order A-1042 came late, or not at all."),
        Message.of("assistant", None, [lookup]),
        Message.of_result(lookup.id, '{"order_id": "A-1042", "total": 59.5, "code": "B-77"}'),
    ]
    refund = step(
        messages=messages, calls=(call("refund_order", order_id="A-1042", amount=59.5, to="B-7", state="OR"),)
    )
    hints = dict(hints_for(refund, Prelabel(refund.id, 0.8)))
    assert hints == {
        "chance of an error": "80%, by the pre-labeller",
        "related instruction": "“Refund an order only within thirty days of its delivery.”",
        "from the user": "order_id: A-1042",
        "from get_order(A-1042)": "amount: 59.5",
        "not found word for word": "to: B-7, state: OR",
    }
    quoted = Finding("policy_violation", 'It breaks "Refund an order only within thirty days of its delivery."', "p")
    assert "related instruction" not in dict(hints_for(refund, Prelabel(refund.id, 0.8, (quoted,))))
