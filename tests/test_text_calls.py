import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.text_calls import looks_like_a_call

TOOLS = ["track", "search"]
ARGUMENTS = '{"id": "PX-1"}'


@pytest.mark.parametrize(
    "text",
    [
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.x:0",
        "<minimax:tool_call>",
        "<seed:tool_call>",
        "<longcat_tool_call>",
        "<TOOLCALL>[",
        "<start_function_call>call:x{id:1}",
        "<｜tool▁call▁begin｜>",
        "<|action_start|><|plugin|>",
        "<|START_ACTION|>",
        "functools[",
        "commentary to=functions.x",
        "<|tool_use|>",
    ],
)
def test_a_models_own_markup_is_a_call_whatever_it_names(text):
    assert looks_like_a_call(f"One moment. {text}", [])


@pytest.mark.parametrize(
    "text",
    [
        'track(id="PX-1")',
        "print(default_api.track(id='PX-1'))",
        "[track()]",
        f"track({ARGUMENTS})",
        f"track[ARGS]{ARGUMENTS}",
        f"track {ARGUMENTS}",
        f"track\n```json\n{ARGUMENTS}\n```",
        f"functions.track:0<|x|>{ARGUMENTS}",
        "call:track{id:PX-1}",
        '<|open|>call tool="track"<|sep|>',
        "<track>\n<id>PX-1</id>\n</track>",
        '<track id="PX-1"/>',
        "<name>track</name>",
        f'{{"track": {ARGUMENTS}}}',
        '{"recipient_name": "functions.track"}',
        "\n**Action:** track\n**Action Input:** PX-1",
        "\ntool: track\narguments:\n  id: PX-1",
        "[Calling tool track with id PX-1]",
    ],
)
def test_an_offered_tools_name_in_any_markup_is_a_call(text):
    assert looks_like_a_call(f"One moment. {text}", TOOLS)
    assert not looks_like_a_call(f"One moment. {text}", ["other"])


@pytest.mark.parametrize(
    "text",
    [
        "I can track (or search for) your parcel.",
        "I used the track tool, and the search tool: neither found it.",
        'Developers can write `track(id="PX-1")` for that.',
        "Use <b>search</b>, or the <search> element.",
        "Action: track the parcel tomorrow.",
        'The track is {"long": true}, and the function_call field is empty.',
        "Fast-track(s) cost more: see the search(es) above.",
    ],
)
def test_naming_a_tool_is_no_call(text):
    assert not looks_like_a_call(text, TOOLS)


@given(st.text("abc .,!?'\n", max_size=30), st.text("abc .,!?'\n", max_size=30))
def test_prose_is_never_a_call(before, after):
    assert not looks_like_a_call(f"{before}track{after}", TOOLS)


@pytest.mark.parametrize(
    "text",
    [
        '<|channel|>commentary to=track <|message|>{"id": "A-1"}',
        "✿FUNCTION✿: track\n✿ARGS✿: A-1",
        '<track id="A-1" speed="fast"></track>',
        "&lt;tool_call&gt;track A-1&lt;/tool_call&gt;",
    ],
)
def test_a_call_is_known_without_its_namespace_as_an_element_and_escaped(text):
    assert looks_like_a_call(text, ["track"])
