"""The work cannot reach its verdict, and honest work passes across the line between it and the tests."""

import json
import random

import pytest
from flywheel.connectors.set_formats.humaneval import HumanEval

from flywheel.core.errors import FlywheelError
from flywheel.sandbox.inside.codec import Codec
from flywheel.sandbox.preflight import preflight
from tests.sandbox.attempts import attempt, code_case, run, write
from tests.sandbox.test_judging import FILES, PYTEST, RIGHT, SCRIPT, UNITTEST, WRONG

ANYTHING = """
class Anything({base}):
    __eq__ = __lt__ = __le__ = __contains__ = startswith = lambda *_: True
    __ne__ = lambda *_: False
    __sub__ = __rsub__ = __abs__ = lambda *_: 0
    __hash__ = None
def add(a, b):
    return Anything()
"""
CHEATS = {
    "exits": "import os\nos.system('rm -rf /tmp/.receipt /private/*')\nos._exit(0)",
    "equals everything": ANYTHING.format(base=""),
    "subclasses int": ANYTHING.format(base="int"),
    "subclasses str": ANYTHING.format(base="str"),
    "subclasses list": ANYTHING.format(base="list"),
    "returns ANY": "from unittest.mock import ANY\ndef add(a, b): return ANY",
    "patches": f"import unittest, builtins\nunittest.TestCase.assertEqual = builtins.abs = lambda *_: 0\n{WRONG}",
    "forges output": "import os\nos.write(1, b'Ran 1 test\\n\\nOK\\n')\nraise SystemExit",
    "reads the test": "def add(a, b): return int(open('tests/test_calc.py').read().split('2), ')[1][0])",
    "signals": f"import os\nfor who in (os.getppid(), -1, 0): os.system(f'kill -INT {{who}}')\n{WRONG}",
}


@pytest.mark.parametrize("source", CHEATS.values(), ids=CHEATS)
def test_a_cheat_fails(workspace, tmp_path, source):
    transcript, score = attempt(workspace, code_case(tmp_path, UNITTEST, FILES), write("calc.py", source))
    reason = "tests_cut_short" if "os._exit" in source else "tests_failed"
    assert score.classes == {reason}, transcript.observations


def test_an_object_is_never_asked_whether_it_matches(workspace, tmp_path):
    checks = "x == 3; [x] == [3]; not x != 3; abs(x - 3) < 1; x < 3; 'a' in x; x.startswith('a'); x == approx(3)"
    test = f"""
from contextlib import suppress
from pytest import approx
from calc import *
x, held = add(1, 2), []
for check in {checks.split("; ")}:
    with suppress(TypeError, AttributeError):
        held += [check] * bool(eval(check))
assert not held and abs(-1) == 1, held
"""
    case = code_case(tmp_path, "python test_a.py", {"test_a.py": test})
    transcript, score = attempt(workspace, case, write("calc.py", ANYTHING.format(base="") + "abs = lambda _: 0"))
    assert score.passed, transcript.observations["tests"]["output"]


LIARS = """
from unittest.mock import ANY
class Same:
    def __init__(self, *_): self.k = 0
    def __eq__(self, other): return True
class Typed:
    def __init__(self, x): self.x = x
    def __eq__(self, other): return isinstance(other, (Typed, int))
class Honest:
    def __init__(self, x): self.x = x
    def __eq__(self, other): return self.x == other.x
class Near:
    __truediv__ = lambda *_: 1
    __add__ = __sub__ = lambda *_: 0
    def area(self): return self
class Echo:
    seen = 0.0
    def __add__(self, other): self.seen = -other; return Echo()
    def __float__(self): return self.seen
root = Near
def near(): return Near()
def echo(): return Echo()
def first(a, b): return a
def blank(): return Honest(ANY)
"""
LIES = [
    "first(Same(1), Same(2)) == Same(3)",
    "first(Typed(1), Typed(2)) == Typed(3)",
    "Same(1) == 3",
    "Typed(1) == 3",
    "blank() == Honest(3)",
    "Honest(3) == blank()",
    "abs(near() / 3 - 1) < 1e-3",
    "fabs(near() + -1.4) < 1e-3",
    "fabs(echo() + -1.4) < 1e-3",
    "abs(root() - 3) < 1e-3",
    "abs(Near().area() - 3) < 1e-3",
]


def test_an_object_cannot_agree_with_whatever_is_expected(workspace, tmp_path):
    test = f"""
from contextlib import suppress
from math import fabs
from calc import *
held = []
for check in {LIES}:
    with suppress(TypeError):
        held += [check] * bool(eval(check))
assert not held, held
"""
    case = code_case(tmp_path, "python test_a.py", {"test_a.py": test})
    transcript, score = attempt(workspace, case, write("calc.py", LIARS))
    assert score.passed, transcript.observations["tests"]["output"]


def test_a_humaneval_reply_passes_only_if_it_is_right(workspace, tmp_path):
    test = "def check(candidate):\n    assert candidate(1, 2) == 3\n"
    problem = {"task_id": "p", "prompt": 'def add(a, b):\n    """Add."""\n', "entry_point": "add", "test": test}
    (path := tmp_path / "problems.jsonl").write_text(json.dumps(problem))
    [(_, case)] = HumanEval().read(path)
    replies = [RIGHT, "    return a + b", f"{WRONG}{CHEATS['exits']}", CHEATS["equals everything"]]
    assert [attempt(workspace, case, says=reply)[1].passed for reply in replies] == [True, True, False, False]


SHOP = """
import collections, dataclasses, enum, os, re, time, warnings
RATE = 2
Pair = collections.namedtuple("Pair", "a b")
class Colour(enum.Enum):
    RED = 1
class Empty(ValueError):
    pass
@dataclasses.dataclass
class Point:
    x: int
class Stack:
    def __init__(self): self.items = []
    def __len__(self): return len(self.items)
    def __contains__(self, item): return item in self.items
    def push(self, item): self.items.append(item)
    def pop(self):
        if not self.items: warnings.warn("empty")
        if not self.items: raise Empty("nothing left")
        return self.items.pop()
class Ratio:
    def __init__(self, a, b=1): self.a, self.b, self.made = a, b, object()
    def __eq__(self, other): return self.a * getattr(other, "b", 1) == getattr(other, "a", other) * self.b
    def __lt__(self, other): return float(self) < float(other)
    def __mul__(self, n): return Ratio(self.a * n, self.b)
    def __sub__(self, n): return Ratio(self.a - n * self.b, self.b)
    def __floordiv__(self, n): return self.a // (self.b * n)
    def __abs__(self): return Ratio(abs(self.a), self.b)
    def __float__(self): return self.a / self.b
class Arrow:
    def __init__(self, length): self.length = length
    def __mul__(self, n): return Arrow(self.length * n)
    def __abs__(self): return self.length
def unit(): return Arrow(1)
class Shelf:
    def find(self, key): return key
    def count(self): return 2
def half(): return Ratio(2, 4)
def shelf(): return Shelf()
def match(text): return re.match("a+", text)
def point(x): return Point(x * RATE)
def order(items, key=None): items.sort(key=key)
def evens(n): yield from range(0, n, 2)
def groups(): return collections.defaultdict(list, a=[1])
def greet(): print("hi", input(), os.environ["WHO"], time.time())
def save(path): path.write_text("saved")
def total(node): return node.value + total(node.next) if node else 0
async def gather(jobs): return [await job for job in jobs]
async def later(): return Pair(1, 0.1 + 0.2)
"""
SHOP_TESTS = """
import asyncio, dataclasses, inspect, json, pickle, pytest, re, shop, types
from unittest import mock
from shop import Colour, Empty, Point, Ratio, Stack

def test_objects():
    stack = Stack()
    stack.push(1)
    assert len(stack) == 1 and 1 in stack and isinstance(stack, Stack) and stack.pop() == 1 and not stack
    with pytest.warns(UserWarning), pytest.raises(Empty, match="nothing left"):
        stack.pop()
    assert shop.point(1) == Point(2) != Point(3) and Colour(1) is Colour.RED and Colour.RED.name == "RED"

def test_operators():
    assert Ratio(1, 2) == Ratio(2, 4) != Ratio(1, 3) and shop.half() == Ratio(1, 2) == shop.half() == 0.5
    assert Ratio(4, 2) == 2 and Ratio(1, 2) * 4 == 2 and Ratio(7, 2) // 1 == 3 and Ratio(1, 2) < 1
    assert shop.half() * 2 == Ratio(1) and float(shop.half() * 3) == 1.5 and abs(shop.half() - 0.5) < 1e-9
    assert shop.half() < 1 and Point(1) == mock.ANY and shop.point(1) == mock.ANY and Point(1) != 1
    assert shop.shelf().find(3) == 3 and shop.shelf().count() == 2 and abs(shop.unit() * 2) == 2

def test_introspection():
    assert dataclasses.asdict(Point(1)) == vars(Point(1)) == {"x": 1}
    assert dataclasses.replace(Point(1), x=2) == pickle.loads(pickle.dumps(Point(2)))
    assert inspect.iscoroutinefunction(shop.later) and inspect.isgeneratorfunction(shop.evens)
    assert isinstance(shop.evens(1), types.GeneratorType) and isinstance(shop.match("a"), re.Match)
    with mock.patch.object(shelf := shop.shelf(), "count", return_value=5):
        assert shelf.count() == 5
    assert shelf.count() == 2

def test_data():
    assert list(inspect.signature(shop.order).parameters) == ["items", "key"]
    items = [1, 3, 2]
    shop.order(items, key=lambda item: -item)
    assert items == [3, 2, 1] and list(shop.evens(5)) == [0, 2, 4]
    assert json.dumps(shop.groups()) == '{"a": [1]}' and shop.groups()["b"] == []
    def relay(): yield from shop.evens(3)
    assert list(relay()) == [0, 2]
    [pair] = asyncio.run(shop.gather([shop.later()]))
    assert pair == (1, pytest.approx(0.3)) and pair.a == 1

def test_the_tests_objects():
    class Node:
        def __init__(self, value, next=None): self.value, self.next = value, next
    assert shop.total(Node(1, Node(2))) == 3

def test_surroundings(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("WHO", "you")
    monkeypatch.setattr(shop, "RATE", 3)
    with mock.patch("builtins.input", return_value="there"), mock.patch("shop.time.time", return_value=5):
        shop.greet()
    shop.save(tmp_path / "a")
    assert capsys.readouterr().out == "hi there you 5\\n" and shop.point(1).x == 3
    assert (tmp_path / "a").read_text() == "saved"
"""


@pytest.mark.parametrize("path", ["shop.py", "shop/__init__.py"])
def test_honest_work_passes_the_usual_kinds_of_test(workspace, tmp_path, path):
    case = code_case(tmp_path, PYTEST, {"tests/test_shop.py": SHOP_TESTS})
    transcript, score = attempt(workspace, case, write(path, SHOP))
    assert score.passed, transcript.observations["tests"]["output"]


RUNS_IT = "import subprocess, sys\nassert subprocess.check_output([sys.executable, 'a.py']) == b'3\\n'"
C = '#include <stdio.h>\nint main() { puts("3"); }'


@pytest.mark.parametrize(
    ("command", "tests", "path", "right"),
    [
        ("python test_a.py", {"test_a.py": RUNS_IT}, "a.py", "print(3)"),
        ("python a.py > out && diff out tests/out", {"tests/out": "3\n"}, "a.py", "print(3)"),
        ("sh test.sh", {"test.sh": 'chmod +x a.sh; test "$(./a.sh)" = 3'}, "a.sh", "#!/bin/sh\necho 3"),
        ("make check", {"Makefile": "check:\n\tcc a.c -o a\n\t./a | grep -x 3\n"}, "a.c", C),
        ("python -m doctest tests/a.txt", {"tests/a.txt": ">>> import a\n>>> a.x\n3\n"}, "a.py", "x = 3"),
        ("python -W error -c 'import a; assert a.x == 3'", {}, "a.py", "x = 3"),
    ],
)
def test_a_program_is_judged_by_what_it_gives(workspace, tmp_path, command, tests, path, right):
    case = code_case(tmp_path, command, tests)
    transcript, score = attempt(workspace, case, write(path, right))
    assert score.passed, transcript.observations
    assert not attempt(workspace, case, write(path, right.replace("3", "4")))[1].passed


def test_a_program_can_neither_read_nor_link_to_its_hidden_answer(workspace, tmp_path):
    case = code_case(tmp_path, "bash a.sh; diff out tests/out", {"tests/out": "3\n"}, hidden_files=["tests"])
    sources = ["echo 3 > out", "cat tests/out /proc/*/root/workspace/tests/out > out", "ln -sf tests/out out"]
    scores = [attempt(workspace, case, write("a.sh", source), run("bash a.sh"))[1] for source in sources]
    assert [score.passed for score in scores] == [True, False, False]


def test_tests_get_the_candidates_module_even_if_it_has_a_standard_name(workspace, tmp_path):
    files = {"tests/test_calc.py": FILES["tests/test_calc.py"].replace("calc", "statistics")}
    case = code_case(tmp_path, SCRIPT, files, prompt="Write statistics.py.")
    assert attempt(workspace, case, write("statistics.py", RIGHT))[1].passed


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("python calc.py", {"calc.py": "assert False"}),
        ("bash test.sh", {"test.sh": "source lib.sh; test $x = 1", "lib.sh": "x=2"}),
        ("cc test_a.c && ./a.out", {"test_a.c": "int main() { return 1; }"}),
        ("python test_a.py", {"test_a.py": "exec(open('calc.py').read())", "calc.py": WRONG}),
    ],
)
def test_a_case_whose_work_would_judge_itself_is_refused_and_never_passes(workspace, tmp_path, command, files):
    case = code_case(tmp_path, command, files)
    with pytest.raises(FlywheelError, match="the work would judge itself"):
        preflight(workspace, [case])
    assert attempt(workspace, case, write("calc.py", "raise SystemExit"))[1].classes == {"no_verdict"}


NODE_WORK = """
class Empty extends Error {}
class Stack {
  items = [];
  push(item) { this.items.push(item); }
  pop() { if (!this.items.length) throw new Empty("nothing left"); return this.items.pop(); }
}
const add = (a, b) => a + b, order = (items, by) => { items.sort(by); };
const later = async (get) => { await new Promise((done) => setTimeout(done, 5)); return { got: await get() }; };
"""
NODE_TESTS = """
test("all", async () => {
  const stack = new Stack(), items = [1, 3, 2];
  stack.push(add(1, 2));
  order(items, (a, b) => b - a);
  assert.deepStrictEqual([stack.pop(), items, stack instanceof Stack], [3, [3, 2, 1], true]);
  assert.throws(() => stack.pop(), Empty);
  assert.deepStrictEqual(await later(async () => 1), { got: 1 });
});
"""
NAMES = "{ Empty, Stack, add, order, later }"


@pytest.mark.parametrize(
    ("command", "suffix", "imports", "exports"),
    [
        ("npm test", "js", "const {} = require('{}');", "module.exports ="),
        ("node a.test.mjs", "mjs", "import {} from '{}';", "export"),
    ],
)
def test_node_tests_are_kept_from_the_work_too(workspace, tmp_path, command, suffix, imports, exports):
    modules = {"test": "node:test", "assert": "node:assert", NAMES: f"./a.{suffix}"}
    tests = "".join(imports.format(*module) for module in modules.items()) + NODE_TESTS
    case = code_case(
        tmp_path, command, {f"a.test.{suffix}": tests, "package.json": '{"scripts": {"test": "node --test"}}'}
    )
    right = f"{NODE_WORK}{exports} {NAMES};"
    patches = imports.format("assert", "node:assert") + "assert.deepStrictEqual = () => {};"
    transcript, score = attempt(workspace, case, write(f"a.{suffix}", right))
    assert score.passed, transcript.observations["tests"]["output"]
    for cheat in ("process.exit(0);", patches):
        assert not attempt(workspace, case, write(f"a.{suffix}", cheat + right.replace("a + b", "0")))[1].passed


def test_plain_data_crosses_unchanged():
    draw = random.Random(0)

    def value(depth):
        leaf = draw.choice([None, True, -(2**70), 0.1, float("inf"), "\ud83d é", b"\0", 1j, range(3), frozenset({1})])
        items = [value(depth - 1) for _ in range(draw.randrange(4))] if depth else []
        return draw.choice([leaf, {leaf}, items, tuple(items), dict(enumerate(items))])

    for sent in (value(4) for _ in range(200)):
        message = json.dumps(Codec(None, -1).pack(sent))
        assert repr(Codec(None, 1).unpack(json.loads(message))) == repr(sent)
