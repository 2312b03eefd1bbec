"""Charts as inline SVG, so that a report needs no script and no network."""

import math
from collections.abc import Sequence
from html import escape

import numpy as np

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#888",
)
PALETTE = (BLUE, ORANGE, GREEN, PINK, RED, SKY)
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 920, 76, 18, 12, 38


def figure_text(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 1000 else np.format_float_positional(value, 3, False, False, "-")


def _ticks(low: float, high: float, most: int) -> list[float]:
    rough = (high - low) / most
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * index for index in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


class Chart:
    """Axes to draw on, in the data's own units. `rows` names the y axis's places 0, 1, 2... in turn."""

    def __init__(
        self,
        x_label: str,
        x_range: tuple[float, float],
        y_label: str = "",
        y_range: tuple[float, float] = (0, 1),
        rows: Sequence[str] = (),
    ) -> None:
        if rows:
            y_range = (len(rows) - 0.5, -0.5)
        self._height = _TOP + _BOTTOM + (26 * len(rows) or 150)
        self._ranges = [(low, high if high != low else low + 1) for low, high in (x_range, y_range)]
        self._shapes: list[str] = []
        self._keys: dict[str, str] = {}
        floor = self._height - _BOTTOM
        for tick in _ticks(*self._ranges[0], 10):
            self._shapes.append(f'<path class="grid" d="M{self._x(tick):.1f} {_TOP}V{floor}"/>')
            self._text(self._x(tick), floor + 15, figure_text(tick), "middle")
        labels = (
            enumerate(rows) if rows else ((tick, figure_text(tick)) for tick in _ticks(*self._ranges[1], 5))
        )
        for place, label in labels:
            self._shapes.append(f'<path class="grid" d="M{_LEFT} {self._y(place):.1f}H{_WIDTH - _RIGHT}"/>')
            self._text(_LEFT - 7, self._y(place) + 4, label, "end")
        self._text((_LEFT + _WIDTH) / 2, floor + 32, x_label, "middle")
        self._text(-(_TOP + floor) / 2, 14, y_label, "middle", ' transform="rotate(-90)"')

    def line(self, key: str, colour: str, xs: np.ndarray, ys: np.ndarray, longest_step: float) -> None:
        """Broken wherever x moves by more than `longest_step`: nothing is known there."""
        # Each piece repeats its first point, so that a lone one shows as a dot.
        pieces = (np.r_[piece[0], piece] for piece in _pieces(xs, longest_step))
        path = "".join(f"M{self._points(xs[piece], ys[piece])}" for piece in pieces)
        self._draw(key, colour, f'<path class="line" stroke="{colour}" d="{path}"/>')

    def band(self, key: str, colour: str, xs: np.ndarray, edges: np.ndarray, longest_step: float) -> None:
        """The area between the two rows of `edges`."""
        low, high = edges
        path = "".join(
            f"M{self._points(np.r_[xs[piece], xs[piece[::-1]]], np.r_[low[piece], high[piece[::-1]]])}Z"
            for piece in _pieces(xs, longest_step)
        )
        self._draw(key, colour, f'<path fill="{colour}" d="{path}"/>')

    def box(self, key: str, colour: str, xs: tuple[float, float], ys: tuple[float, float]) -> None:
        left, right = map(self._x, xs)
        top, bottom = sorted(map(self._y, ys))
        outline = f"M{left:.1f} {top:.1f}H{max(right, left + 2):.1f}V{bottom:.1f}H{left:.1f}Z"
        self._draw(key, colour, f'<path fill="{colour}" d="{outline}"/>')

    def dot(self, key: str, colour: str, x: float, y: float, error: float, tip: str) -> None:
        whisker = self._points(np.array([x, x]), np.array([y - error, y + error]))
        circle = f'<circle cx="{self._x(x):.1f}" cy="{self._y(y):.1f}" r="5" fill="{colour}">'
        self._draw(
            key,
            colour,
            f'<path stroke="{colour}" d="M{whisker}"/>{circle}<title>{escape(tip)}</title></circle>',
        )

    def limit(self, label: str, x: float | None = None, y: float | None = None) -> None:
        """A dashed rule at one x or one y."""
        if x is not None:
            self._shapes.append(
                f'<path class="limit" d="M{self._x(x):.1f} {_TOP}V{self._height - _BOTTOM}"/>'
            )
            self._text(max(self._x(x), 2 * _LEFT), _TOP - 2, label, "end")
        if y is not None:
            self._shapes.append(f'<path class="limit" d="M{_LEFT} {self._y(y):.1f}H{_WIDTH - _RIGHT}"/>')
            self._text(_WIDTH - _RIGHT, self._y(y) - 4, label, "end")

    def html(self, title: str, note: str = "") -> str:
        keys = "".join(
            f'<span><i style="background:{colour}"></i>{escape(key)}</span>'
            for key, colour in self._keys.items()
            if key
        )
        svg = f'<svg viewBox="0 0 {_WIDTH} {self._height}" role="img" aria-label="{escape(title)}">'
        return panel(title, note, f'<div class="keys">{keys}</div>{svg}{"".join(self._shapes)}</svg>')

    def _x(self, value: float) -> float:
        return float(np.interp(value, self._ranges[0], (_LEFT, _WIDTH - _RIGHT)))

    def _y(self, value: float) -> float:
        low, high = self._ranges[1]
        return float(np.interp((value - low) / (high - low), (0, 1), (self._height - _BOTTOM, _TOP)))

    def _points(self, xs: np.ndarray, ys: np.ndarray) -> str:
        return " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in zip(xs, ys, strict=True))

    def _text(self, x: float, y: float, text: str, anchor: str, more: str = "") -> None:
        self._shapes.append(
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(text)}</text>'
        )

    def _draw(self, key: str, colour: str, shape: str) -> None:
        self._keys[key] = colour
        self._shapes.append(shape)


def _pieces(xs: np.ndarray, longest_step: float) -> list[np.ndarray]:
    return np.split(np.arange(len(xs)), np.flatnonzero(np.diff(xs) > longest_step) + 1)


def panel(title: str, note: str, body: str = "") -> str:
    return f'<section><h3>{escape(title)}</h3><p class="note">{escape(note)}</p>{body}</section>'
