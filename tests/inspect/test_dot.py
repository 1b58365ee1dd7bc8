import re

from tosaspv import Graph, ops
from tosaspv.inspect.dot import to_dot

STRING = r'"(?:[^"\\]|\\.)*"'


def test_edges_follow_the_operands():
    x = ops.input("x", (2,), "f32")
    text = to_dot(Graph([x], {"y": ops.add(x, ops.exp(x)), "same": x}))
    labels = dict(re.findall(r'^  (n\d+) \[label="(\w+)"', text, re.MULTILINE))
    edges = [(labels[a], labels[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", text)]
    assert edges == [("x", "EXP"), ("x", "ADD"), ("EXP", "ADD"), ("ADD", "y"), ("x", "same")]


def test_a_name_stays_inside_its_label():
    def structure(name):
        x = ops.input(name, (2,), "f32")
        return re.sub(STRING, "", to_dot(Graph([x], {name: ops.exp(x)}, name)))

    for name in ['"]; a -> b [label="', "ends in \\", "two\nlines", "<b>&amp;\\N", "\\" * 999]:
        assert structure(name) == structure("plain")
