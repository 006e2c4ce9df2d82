import itertools
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import eqsat
from eqsat.api.report_html import render_page
from eqsat.api.report_html_graph import MAX_CLASSES, draw
from eqsat.egraph.progress import Node, Snapshot

MARKUP = "<script>alert('&')</script>"


def labels(picture, kind):
    return [node.find("text").text for node in picture.iter("g") if node.get("class") == kind]


def test_the_extracted_term_is_highlighted_among_its_equals():
    report = eqsat.explain("t // 7 % 9 * 7 + t % 7")
    picture = ElementTree.fromstring(report._repr_html_()).find(".//svg")
    assert labels(picture, "node chosen") == ["t % 63"]
    assert "t % 7" in labels(picture, "node")


@pytest.mark.parametrize(
    ("term", "declared"),
    [("x", {}), ("3", {}), (["x + 0", "x < y"], {}), ("exp(A.T.T) @ A", {"A": "float32[3, 3]"})],
)
def test_the_page_stands_alone(term, declared):
    page = render_page(eqsat.explain(term, vars=declared))
    assert "Rules that fired" in page
    assert not any(word in page for word in ("http", "src=", "href=", "<script", "url("))


def test_names_stay_text():
    graph = Snapshot({0: [Node(MARKUP, (1,))], 1: [Node("<b>", ())]}, (0,), {0: 0, 1: 0})
    report = replace(
        eqsat.explain("a < b"),
        input=MARKUP,
        rules_fired={MARKUP: 1},
        rules_idle={MARKUP: "why"},
        explosive=(MARKUP,),
        graph=graph,
    )
    assert "<script" not in render_page(report)
    cells = [cell.text for cell in ElementTree.fromstring(report._repr_html_()).iter("td")]
    assert cells.count(MARKUP) == 3


def test_a_large_cyclic_graph_is_cut_short_and_no_classes_overlap():
    size = 5000
    classes = {n: [Node("+", ((2 * n + 1) % size, (2 * n + 2) % size))] * 9 for n in range(size)}
    svg, is_partial = draw(Snapshot(classes, (0,), dict.fromkeys(classes, 0)))
    boxes = [r for r in ElementTree.fromstring(svg).iter("rect") if r.get("class") == "class"]
    assert is_partial
    assert len(boxes) == MAX_CLASSES
    spans = sorted(tuple(float(box.get(name)) for name in ("y", "x", "width")) for box in boxes)
    assert all(a[0] < b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(spans))


def test_the_page_shows_each_step_with_the_part_that_it_changes():
    page = eqsat.explain("A[b % 8] < 1", vars={"A": "float32[8]", "b": (0, 7)})._repr_html_()
    assert "A[<mark>b % 8</mark>] &lt; 1" in page
    assert "mod_small (roundoff.rules:" in page


def test_the_work_of_tensor_terms_is_reported():
    types = {"A": "float64[100, 100]", "B": "float64[100, 100]", "v": "float64[100]"}
    report = eqsat.explain("A @ B.T @ v", vars=types, fastmath=True)
    before, after = report.usage_before, report.usage_after
    assert (before.operations, after.operations) == (2 * 100**3 + 2 * 100**2, 4 * 100**2)
    assert (before.peak_bytes, after.peak_bytes) == (8 * (100**2 + 100), 8 * 2 * 100)
    assert before.bytes_moved > after.bytes_moved >= 2 * 8 * 100**2
    for text in (str(report), report._repr_html_()):
        assert all(cell in text for cell in ("peak memory", "2.02 M", "40 k", "80.8 kB", "1.6 kB"))


def test_scalar_terms_have_no_table_of_work():
    report = eqsat.explain("v[i + 0]", vars={"v": "float64[100]"})
    assert report.usage_before is report.usage_after is None
    assert "memory" not in str(report) + report._repr_html_()
