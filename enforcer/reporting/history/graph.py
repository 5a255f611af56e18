"""The layout of the graph of references: parents to the left, and arrows from child to parent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from unicodedata import east_asian_width

from enforcer.reporting.history.labels import clip
from enforcer.reporting.overview import TableOverview

HEIGHT = 40  # of a box
_MARGIN, _GAP, _BETWEEN_BOXES, _LANE = 20, 44, 20, 12
_LETTER, _LABEL = 7.3, 26  # labels are monospaced, so their width is known without a browser

Place = tuple[str, int]  # a table and a layer: its own for its box, or a later one that its lines pass through


@dataclass(frozen=True)
class Node:
    name: str
    label: str
    x: float
    y: float
    width: float


@dataclass(frozen=True)
class Edge:
    child: str
    parent: str
    columns: str
    path: str
    backward: bool = False  # closes a cycle


@dataclass(frozen=True)
class Graph:
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    width: float
    height: float


def lay_out(tables: Sequence[TableOverview]) -> Graph:
    """Tables that no reference touches are left out; parents that are not among `tables` are put in."""
    links: dict[tuple[str, str], list[str]] = defaultdict(list)
    for table in tables:
        for link in table.references:
            links[table.name, link.parent].append(", ".join(link.columns))
    layer = _layers(list(links))
    routes: dict[tuple[str, str], list[Place]] = {}
    for pair in links:
        left, right = sorted(pair, key=layer.__getitem__)
        # Long lines to one table share their lanes, which keeps a dense graph readable.
        routes[pair] = [*((left, n) for n in range(layer[left], layer[right])), (right, layer[right])]
    middle = _middles(layer, list(routes.values()))
    labels = {name: clip(name, _LABEL) for name in layer}
    widths = [116.0] * (max(layer.values(), default=0) + 1)
    for name, label in labels.items():
        letters = sum(1 + (east_asian_width(char) in "WF") for char in label)
        widths[layer[name]] = max(widths[layer[name]], round(letters * _LETTER) + 40)
    climb = max((abs(middle[a] - middle[b]) for route in routes.values() for a, b in pairwise(route)), default=0)
    gap = min(max(_GAP, climb // 6), 3 * _GAP)  # steep lines need room to be told apart
    lefts = [_MARGIN + sum(widths[:n]) + n * gap for n in range(len(widths))]
    nodes = [Node(name, labels[name], lefts[n], middle[name, n] - HEIGHT / 2, widths[n]) for name, n in layer.items()]
    edges = []
    for (child, parent), route in routes.items():
        backward = layer[child] < layer[parent]
        stops = [(lefts[n], lefts[n] + widths[n], middle[name, n] + 10 * backward) for name, n in route]
        if child == parent:
            _, edge, y = stops[0]
            path = f"M{edge - 18:.0f} {y - HEIGHT / 2:.0f}c0 -20 -30 -20 -30 -1"
        else:
            path = _line(stops if backward else [(end, start, y) for start, end, y in reversed(stops)])
        edges.append(Edge(child, parent, "; ".join(links[child, parent]), path, backward))
    return Graph(nodes, edges, lefts[-1] + widths[-1] + _MARGIN, max(middle.values(), default=0) + HEIGHT / 2 + _MARGIN)


def _layers(links: Sequence[tuple[str, str]]) -> dict[str, int]:
    """One past the deepest parent, not counting the references that close a cycle. A loop, as chains may be long."""
    parents: dict[str, list[str]] = {name: [] for pair in links for name in pair}
    for child, parent in links:
        parents[child].append(parent)
    layer: dict[str, int] = {}
    for name in parents:
        trail = {} if name in layer else {name: None}  # a stack that is quick to search
        while trail:
            last = next(reversed(trail))
            ahead = next((parent for parent in parents[last] if parent not in layer and parent not in trail), None)
            if ahead is None:
                layer[last] = 1 + max((layer.get(parent, -1) for parent in parents[last]), default=-1)
                trail.popitem()
            else:
                trail[ahead] = None
    return layer


def _middles(layer: Mapping[str, int], routes: Sequence[Sequence[Place]]) -> dict[Place, float]:
    """Sweep to and fro, moving each place towards its neighbours. That untangles most crossings."""
    middle = {place: 0.0 for route in routes for place in route}
    columns: list[list[Place]] = [[] for _ in set(layer.values())]
    for place in middle:
        columns[place[1]].append(place)
    neighbours: dict[tuple[Place, int], set[Place]] = defaultdict(set)
    for left, right in (pair for route in routes for pair in pairwise(route)):
        neighbours[left, 1].add(right)
        neighbours[right, -1].add(left)
    for side in (-1, 1, -1, 1, -1):
        for column in columns[::-side]:
            wish = {place: fmean([middle[near] for near in neighbours[place, side] or [place]]) for place in column}
            column.sort(key=wish.__getitem__)
            sizes = [HEIGHT + _BETWEEN_BOXES if layer[name] == n else _LANE for name, n in column]
            middle.update(zip(column, _spread([wish[place] for place in column], sizes), strict=True))
    top = min(middle.values(), default=0) - HEIGHT / 2 - _MARGIN
    return {place: round(y - top) for place, y in middle.items()}


def _spread(wishes: Sequence[float], sizes: Sequence[int]) -> list[float]:
    """Near the wishes and without overlap: halfway between pushing them all down and pushing them all up."""
    down, up = list(wishes), list(wishes)
    gaps = [(above + below) / 2 for above, below in pairwise(sizes)]
    for n, gap in enumerate(gaps):
        down[n + 1] = max(down[n + 1], down[n] + gap)
    for n, gap in reversed(list(enumerate(gaps))):
        up[n] = min(up[n], up[n + 1] - gap)
    return [(low + high) / 2 for low, high in zip(down, up, strict=True)]


def _line(stops: Sequence[tuple[float, float, float]]) -> str:
    """Each stop is where a line enters a layer, where it leaves, and its height. It bends only between layers."""
    parts = [f"M{stops[0][1]:.0f} {stops[0][2]:.0f}"]
    for n, ((_, x0, y0), (x1, far, y1)) in enumerate(pairwise(stops), start=2):
        near = x1 + (8 if x0 > x1 else -8)  # a straight end, for the arrowhead
        bend = (x0 + near) / 2
        parts.append(
            f"C{bend:.0f} {y0:.0f} {bend:.0f} {y1:.0f} {near:.0f} {y1:.0f}H{x1 if n == len(stops) else far:.0f}"
        )
    return "".join(parts)
