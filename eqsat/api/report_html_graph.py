"""Draws an e-graph as SVG, in layers from the roots down, with no program but Python."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

from eqsat.egraph.progress import Node, Snapshot

MAX_CLASSES = 120
_NODES_SHOWN = 5  # in one class
_LABEL_LENGTH = 24

# Sizes in pixels. Each label is fitted to its width, whatever font the browser picks.
_CHARACTER = 7.4
_NODE_HEIGHT = 24
_PADDING = 6
_GAP = 22
_BEND = 36
_ROW_HEIGHT = 84
_ROW_WIDTH = 1040
_OPERAND = "\N{WHITE SQUARE}"  # as a snapshot marks one
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_PORT = "\N{BULLET}"


@dataclass
class _Box:
    """A node. An edge leaves each port, which is a position in the label and a class."""

    label: str
    ports: list[tuple[int, int]]
    is_chosen: bool

    @property
    def width(self) -> float:
        return len(self.label) * _CHARACTER + 2 * _PADDING


@dataclass
class _Cluster:
    """A class of equal nodes, side by side."""

    boxes: list[_Box]
    x: float = 0
    y: float = 0
    parents: list["_Cluster"] = field(default_factory=list)

    @property
    def width(self) -> float:
        return sum(box.width + _PADDING for box in self.boxes) + _PADDING

    @property
    def centre(self) -> float:
        return self.x + self.width / 2

    @property
    def children(self) -> list[int]:
        return [child for box in self.boxes for _, child in box.ports]


def draw(graph: Snapshot) -> tuple[str, bool]:
    """Return the picture, and whether it is only a part: that nearest to the extracted term."""
    clusters = _nearest_clusters(graph)
    rows = _rows(clusters, graph.roots)
    width = max((sum(c.width + _GAP for c in row) + _GAP for row in rows), default=0)
    for depth, row in enumerate(rows):
        x = (width - sum(cluster.width + _GAP for cluster in row) + _GAP) / 2
        for cluster in row:
            cluster.x, cluster.y = x, _GAP + depth * _ROW_HEIGHT
            x += cluster.width + _GAP
    shapes = "".join(part for row in rows for cluster in row for part in _shapes(cluster, clusters))
    size = f'width="{width:.0f}" height="{len(rows) * _ROW_HEIGHT}"'
    is_partial = any(c not in clusters for cluster in clusters.values() for c in cluster.children)
    return f'<svg {size} role="img" aria-label="The e-graph">{shapes}</svg>', is_partial


def _nearest_clusters(graph: Snapshot) -> dict[int, _Cluster]:
    extracted = _extracted_classes(graph)
    queue = [*graph.roots, *(key for key in extracted if not _is_plain_leaf(graph, key))]
    clusters: dict[int, _Cluster] = {}
    for key in queue:  # grows as it is read
        if key not in clusters and len(clusters) < MAX_CLASSES:
            clusters[key] = _cluster(
                graph, key, graph.chosen.get(key) if key in extracted else None
            )
            queue += clusters[key].children
    return clusters


def _extracted_classes(graph: Snapshot) -> dict[int, None]:
    found: dict[int, None] = {}
    queue = list(graph.roots)
    for key in queue:
        if key not in found and key in graph.chosen:
            found[key] = None
            queue += graph.classes[key][graph.chosen[key]].children
    return found


def _is_plain_leaf(graph: Snapshot, key: int) -> bool:
    """A lone variable or literal is written into its parents: edges to it would only be clutter."""
    return len(graph.classes[key]) == 1 and not graph.classes[key][0].children


def _cluster(graph: Snapshot, key: int, chosen: int | None) -> _Cluster:
    nodes = graph.classes[key]
    order = sorted(range(len(nodes)), key=lambda position: position != chosen)
    boxes = [_box(graph, nodes[position], position == chosen) for position in order[:_NODES_SHOWN]]
    if len(nodes) > _NODES_SHOWN:
        boxes.append(_Box(f"and {len(nodes) - _NODES_SHOWN} more", [], is_chosen=False))
    return _Cluster(boxes)


def _box(graph: Snapshot, node: Node, is_chosen: bool) -> _Box:
    label, *after_operands = map(_shortened, _template(node).split(_OPERAND))
    ports = []
    for child, text in zip(node.children, after_operands, strict=False):
        if _is_plain_leaf(graph, child):
            label += _shortened(graph.classes[child][0].label) + text
        else:
            ports.append((len(label), child))
            label += _PORT + text
    if len(node.children) > len(after_operands):  # a long sum, whose label was cut short
        ports += [(len(label), child) for child in node.children[len(after_operands) :]]
        label += _ELLIPSIS
    return _Box(label, ports, is_chosen)


def _template(node: Node) -> str:
    """The node as it is written, with a mark in place of each operand."""
    if _OPERAND in node.label:
        return node.label
    name, count = node.label, len(node.children)
    if count == 2 and (not name[:1].isidentifier() or name in ("and", "or")):
        return f"{_OPERAND} {name} {_OPERAND}"
    return f"{name}({', '.join([_OPERAND] * count)})" if count else name


def _shortened(label: str) -> str:
    return label if len(label) <= _LABEL_LENGTH else label[: _LABEL_LENGTH - 1] + _ELLIPSIS


def _parents_first(clusters: dict[int, _Cluster], roots: tuple[int, ...]) -> list[int]:
    """Reverse postorder, in which only an edge that closes a cycle points backwards."""
    order: list[int] = []
    seen: set[int] = set()

    def visit(key: int) -> None:  # no deeper than MAX_CLASSES
        if key in clusters and key not in seen:
            seen.add(key)
            for child in clusters[key].children:
                visit(child)
            order.append(key)

    for root in roots:
        visit(root)
    return order[::-1]


def _rows(clusters: dict[int, _Cluster], roots: tuple[int, ...]) -> list[list[_Cluster]]:
    """Put each class in the first row below its parents that has room, and near them."""
    rows: list[list[_Cluster]] = []
    earliest: dict[int, int] = {}
    for key in _parents_first(clusters, roots):
        cluster, depth = clusters[key], earliest.get(key, 0)
        while (
            depth < len(rows)
            and sum(c.width + _GAP for c in rows[depth]) + cluster.width > _ROW_WIDTH
        ):
            depth += 1
        if depth == len(rows):
            rows.append([])
        rows[depth].append(cluster)
        for child in filter(clusters.__contains__, cluster.children):
            earliest[child] = max(earliest.get(child, 0), depth + 1)
            clusters[child].parents.append(cluster)
    for row in rows:
        row.sort(key=lambda c: sum(parent.x for parent in c.parents) / (len(c.parents) or 1))
        for position, cluster in enumerate(row):
            cluster.x = (position + 0.5) / len(row) - 0.5
    return rows


def _shapes(cluster: _Cluster, clusters: dict[int, _Cluster]) -> Iterator[str]:
    yield _rectangle("class", cluster.x, cluster.y, cluster.width, _NODE_HEIGHT + 2 * _PADDING)
    x, y = cluster.x + _PADDING, cluster.y + _PADDING
    for box in cluster.boxes:
        yield f'<g class="{"node chosen" if box.is_chosen else "node"}">'
        for position, child in box.ports:
            if child in clusters:
                start = x + _PADDING + (position + 0.5) * _CHARACTER
                yield _edge(start, y + _NODE_HEIGHT, clusters[child])
        yield _rectangle("box", x, y, box.width, _NODE_HEIGHT)
        yield (
            f'<text x="{x + _PADDING:.1f}" y="{y + 16:.1f}" '
            f'textLength="{box.width - 2 * _PADDING:.1f}">{escape(box.label)}</text></g>'
        )
        x += box.width + _PADDING


def _rectangle(kind: str, x: float, y: float, width: float, height: float) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}"'
    return f'<rect class="{kind}" {place} rx="6"/>'


def _edge(x: float, y: float, target: _Cluster) -> str:
    points = [(x, y + _BEND), (target.centre, target.y - _BEND), (target.centre, target.y)]
    curve = " ".join(f"{across:.1f} {down:.1f}" for across, down in points)
    return f'<path d="M{x:.1f} {y:.1f}C{curve}m-3 -6l3 6l3 -6"/>'
