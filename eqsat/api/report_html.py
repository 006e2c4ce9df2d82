"""The report of `eqsat.explain` as HTML. It has no scripts, and loads nothing from elsewhere."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from eqsat.api.report import Findings, losers, usage_rows
from eqsat.api.report_html_graph import MAX_CLASSES, draw
from eqsat.api.report_steps import changed_part, reason_for
from eqsat.api.report_usage import HEADINGS

_TERM_LENGTH = 2000

# Every selector starts with .eqsat, so that a notebook around the report is left as it is.
_STYLE = """
.eqsat { font: 14px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; padding: 8px 16px }
.eqsat h2 { font-size: 16px; margin: 22px 0 6px }
.eqsat table { border-collapse: collapse }
.eqsat th, .eqsat td { text-align: left; vertical-align: top; padding: 3px 20px 3px 0 }
.eqsat tr { border-bottom: 1px solid #e4e7eb }
.eqsat td { font-family: ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.eqsat td:not(:last-child) { overflow-wrap: normal }
.eqsat mark { background: #ffe9a8 }
.eqsat figure { margin: 0; overflow-x: auto }
.eqsat text { font: 12px ui-monospace, monospace; fill: #1f2328 }
.eqsat .class { fill: #f3f5f7; stroke: #8c959f; stroke-dasharray: 4 3 }
.eqsat .box { fill: #fff; stroke: #8c959f }
.eqsat path { fill: none; stroke: #8c959f; stroke-opacity: .55 }
.eqsat .chosen .box { fill: #ffe9a8; stroke: #b35900; stroke-width: 2 }
.eqsat .chosen path { stroke: #b35900; stroke-width: 2; stroke-opacity: 1 }
.eqsat .node:hover :is(.box, path) { stroke: #0969da; stroke-width: 2; stroke-opacity: 1 }
"""


class _Marked(NamedTuple):
    head: str
    changed: str
    tail: str


def render_page(report: Findings, asked: Sequence[str] = ()) -> str:
    """Return a whole page. It also says what became of the rules that are `asked` about."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>eqsat: {escape(str(report.input)[:80])}</title></head>\n"
        f"<body>{render_fragment(report, asked)}</body></html>\n"
    )


def render_fragment(report: Findings, asked: Sequence[str] = ()) -> str:
    """Return an element that can stand in another page, such as a notebook."""
    summary: list[Sequence[object]] = [
        ("before", f"{report.cost_before:.12g}", report.input),
        ("after", f"{report.cost_after:.12g}", report.result),
    ]
    rounds = [
        (n, f"{r.cost:.12g}", r.nodes, ", ".join(map(str, r.terms)))
        for n, r in enumerate(report.rounds, start=1)
    ]
    reasons = report.rules_idle | losers(report) | {name: report.why(name) for name in asked}
    usage = usage_rows(report)
    parts = [
        f"<style>{_STYLE}</style>",
        _table("Result", ("", "cost", "term"), summary),
        _table("Work", ("", *HEADINGS), usage) if usage else "",
        _why_it_stopped(report),
        _table("Steps", ("by", "term"), _steps(report)),
        _table("Rounds", ("round", "cost", "nodes", "best term"), rounds),
        _table("Rules that fired", ("rule", "times"), list(report.rules_fired.items())),
        _table("What became of rules", ("rule", "why"), [*reasons.items()]) if reasons else "",
        _picture(report),
    ]
    return '<div class="eqsat">{}</div>'.format("\n".join(parts))


def _steps(report: Findings) -> list[tuple[str, object]]:
    """Each row has a term and the step that led to it. What the next step changes is marked."""
    terms = [_Marked(*changed_part(step)) for step in report.steps]
    reasons = ["", *map(reason_for, report.steps)]
    return list(zip(reasons, [*terms, report.result], strict=True)) if terms else []


def _why_it_stopped(report: Findings) -> str:
    culprits = f" The budget went to: {', '.join(report.explosive)}." if report.explosive else ""
    return f"<p>Stopped: <b>{escape(report.stop_reason)}</b>.{escape(culprits)}</p>"


def _table(title: str, headings: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    if not rows:
        return f"<h2>{title}</h2><p>None.</p>"
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return f"<h2>{title}</h2><table><tr>{head}</tr>{body}</table>"


def _cell(value: object) -> str:
    if isinstance(value, _Marked) and value.changed and len("".join(value)) <= _TERM_LENGTH:
        return "<td>{}<mark>{}</mark>{}</td>".format(*map(escape, value))
    text = "".join(value) if isinstance(value, _Marked) else str(value)
    return f"<td>{escape(text[:_TERM_LENGTH])}{'&hellip;' * (len(text) > _TERM_LENGTH)}</td>"


def _picture(report: Findings) -> str:
    if not report.graph.roots:
        return ""
    svg, is_partial = draw(report.graph)
    limit = f" Only the {MAX_CLASSES} classes nearest to it are drawn." if is_partial else ""
    return (
        "<h2>E-graph</h2><p>A dashed box holds terms that are equal, and an arrow leads to an "
        f"operand. The extracted term is highlighted.{limit}</p><figure>{svg}</figure>"
    )
