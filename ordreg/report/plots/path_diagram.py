"""Path diagrams: boxes for what is observed, circles for what is latent, and labelled arrows."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ordreg.report.plots.canvas import GROUP_COLORS, single_axes, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES = 0.62  # of one unit of the layout
_BOX = np.array([1.7, 0.62])


class _Node(NamedTuple):
    text: str
    center: np.ndarray
    radius: float  # zero for a box
    color: str


@dataclass
class Diagram:
    """Collects nodes, which are known by their numbers, and the links between them."""

    _nodes: list[_Node] = field(default_factory=list)
    _arrows: list[tuple[int, int, str, float]] = field(default_factory=list)
    _arcs: list[tuple[int, int, str]] = field(default_factory=list)

    def box(self, text: str, x: float, y: float) -> int:
        self._nodes.append(_Node(text, np.array([x, y], dtype=float), 0.0, "black"))
        return len(self._nodes) - 1

    def circle(self, text: str, x: float, y: float, color: int = -1, *, small: bool = False) -> int:
        radius = 0.25 if small else 0.36
        self._nodes.append(_Node(text, np.array([x, y], dtype=float), radius, GROUP_COLORS[color]))
        return len(self._nodes) - 1

    def place(self, node: int) -> np.ndarray:
        return self._nodes[node].center

    def arrow(self, start: int, end: int, text: str, along: float = 0.45) -> None:
        """A path, whose label lies a share of the way `along` it."""
        self._arrows.append((start, end, text, along))

    def arc(self, left: int, right: int, text: str) -> None:
        """A correlation of two circles that lie side by side."""
        self._arcs.append((left, right, text))

    def draw(self, ax: "Axes | None") -> "Axes":
        from matplotlib.patches import Circle, FancyArrowPatch, Rectangle

        links, tops = [], []
        for start, end, text, along in self._arrows:
            tail, head = self._ends(self._nodes[start], self._nodes[end])
            links.append((tail, head, "-|>", 0.0, text, tail + along * (head - tail), start))
        for left, right, text in self._arcs:
            tail, head = (
                self.place(k) + np.array([0, self._nodes[k].radius]) for k in (left, right)
            )
            tops.append((tail + head) / 2 + [0, (head - tail)[0] / 4])
            links.append((tail, head, "<|-|>", -0.5, text, tops[-1], left))
        points = np.array([node.center for node in self._nodes] + tops)
        low, high = points.min(axis=0) - [1.0, 0.5], points.max(axis=0) + np.array([1.0, 0.5])
        ax = single_axes(ax, tuple(np.maximum(_INCHES * (high - low), 2.5)))
        centred: dict[str, Any] = {"ha": "center", "va": "center"}
        for node in self._nodes:
            style: dict[str, Any] = {
                "facecolor": "white",
                "edgecolor": node.color,
                "linewidth": 1.3,
            }
            box = Rectangle(tuple(node.center - _BOX / 2), *_BOX, **style)
            ax.add_patch(Circle(tuple(node.center), node.radius, **style) if node.radius else box)
            ax.text(
                node.center[0],
                node.center[1],
                wrapped(node.text, _BOX[0] * _INCHES),
                fontsize=9,
                **centred,
            )
        for tail, head, heads, bend, text, middle, source in links:
            color, curve = self._nodes[source].color, f"arc3,rad={bend}"
            line: dict[str, Any] = {"arrowstyle": heads, "connectionstyle": curve, "color": color}
            ax.add_patch(
                FancyArrowPatch(
                    tuple(tail), tuple(head), mutation_scale=9, shrinkA=0, shrinkB=0, **line
                )
            )
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            ax.text(middle[0], middle[1], text, fontsize=7.5, color=color, bbox=backing, **centred)
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        ax.set_axis_off()
        return ax

    @staticmethod
    def _ends(start: _Node, end: _Node) -> tuple[np.ndarray, np.ndarray]:
        """Arrows meet a box along its near side, so that their heads stay apart."""
        target, (across, up) = end.center, start.center - end.center
        if not end.radius:
            target = target + _BOX / 2 * [0.8 * np.tanh(across / 1.2), np.sign(up)]
        way = (target - start.center) / np.linalg.norm(target - start.center)
        return start.center + start.radius * way, target - end.radius * way
