"""Results as one HTML page that needs no other file and runs no script. Every text passes through `escape`."""

from __future__ import annotations

from base64 import b64encode
from html import escape

from radflow_ros.evaluation.reports.chart import chart
from radflow_ros.evaluation.reports.pictures import Picture, colour_key
from radflow_ros.evaluation.reports.results import Results, Table, Trace

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 76em; margin: 1.5em auto;
  padding: 0 1em }
h1, h2, h3, dd { overflow-wrap: anywhere }
.tables { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: flex-start }
.tables > div { overflow-x: auto; padding: 0 .8em .8em; border: 1px solid #ddd }
.tables > .published { background: #fbf6e6; border-style: dashed; border-color: #b9a35c }
.tables p, .tables h3 { width: 0; min-width: 100%; margin: .6em 0 .3em; font-size: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2em .6em; text-align: right; border-bottom: 1px solid #e2e2e2 }
th:first-child, td:first-child { text-align: left }
dl { display: grid; grid-template-columns: max-content auto; gap: .15em 1em }
dt, figcaption, .tables p { color: #555 }
dd, figure { margin: 0 }
img { max-width: 100% }
.moment { display: grid; grid-template-columns: repeat(auto-fit, minmax(200px, 1fr)); gap: .5em }
.moment img { width: 100% }
figcaption { font-size: .85em }
h4 { margin: .8em 0 .3em }
</style>"""


def report(results: Results) -> bytes:
    title, has_flow = escape(results.title), any(trace.moments for trace in results.traces)
    parts = [
        f"{_HEAD}<title>{title}</title></head><body><h1>{title}</h1>",
        '<div class="tables">',
        *(_table(table, "measured") for table in results.tables),
        *(_table(table, "published") for table in results.published),
        "</div><h2>Protocol</h2><dl>",
        *(f"<dt>{escape(name)}</dt><dd>{escape(value)}</dd>" for name, value in results.protocol_rows()),
        "</dl>",
        *map(_section, results.traces),
        f"<h2>Colours</h2>{_figure(colour_key())}<p>Black pixels are not scored.</p>" if has_flow else "",
        "</body></html>",
    ]
    return "\n".join(parts).encode(errors="replace")  # A file's name need not be Unicode.


def _table(table: Table, kind: str) -> str:
    head, *rows = table.cells()
    body = _row(head, "th") + "".join(_row(row, "td") for row in rows)
    note = f"<p>{escape(table.note)}</p>" if table.note else ""
    return f'<div class="{kind}"><h3>{escape(table.title)}</h3><table>{body}</table>{note}</div>'


def _row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _section(trace: Trace) -> str:
    parts = [f"<h2>{escape(trace.title)}</h2>", _figure(chart(trace)) if len(trace.times) > 1 else ""]
    for time, pictures in trace.moments:
        figures = "".join(map(_figure, pictures))
        parts.append(f'<h4>At {time:.4g} {escape(trace.clock)}</h4><div class="moment">{figures}</div>')
    return "\n".join(parts)


def _figure(picture: Picture) -> str:
    caption, source = escape(picture.caption), f"data:image/png;base64,{b64encode(picture.png).decode()}"
    return f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
