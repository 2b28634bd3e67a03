"""What the pictures share: axes, colours, fonts, and the user's text taken literally."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from mercer.files.streams import FileName, replacing
from mercer.runtime.arrays import Indices
from mercer.selection.plan import sample

INK = "#222222"
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7f7f7f", "#8c564b"
_MOST_POINTS = 2000
MOST_IN_LEGEND = 12
# Parts of the names of fonts with Chinese, Japanese and Korean letters, the likeliest first.
_CJK = (
    "Sans CJK SC", "Sans SC", "Source Han Sans", "PingFang", "YaHei", "SimHei", "WenQuanYi", "CJK",
    "Hiragino Sans", "Heiti", "Droid Sans Fallback", "Arial Unicode", "Malgun", "Meiryo", "AR PL",
)  # fmt: skip


def axes(ax: Any, **options: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def colours(count: int) -> Any:
    """As (class, RGBA). The first few can be told apart with any colour vision."""
    if count <= len(_COLOURS):
        return matplotlib.colors.to_rgba_array(list(_COLOURS[:count]))
    return matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count))


def shown_rows(count: int, labels: Indices | None) -> Indices:
    return sample(count, labels, _MOST_POINTS, 0)


def dot_size(count: int) -> float:
    return float(np.clip(4000 / count, 5, 30))


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Labels are set afterward, since matplotlib would hide one that starts with _."""
    if handles:
        box = ax.legend(handles, ["x"] * len(labels), fontsize="small", framealpha=0.85)
        for text, label in zip(box.get_texts(), labels, strict=True):
            text.set_text(label)


@cache
def _fallback_fonts() -> list[str]:
    def installed() -> list[str]:
        names = sorted(font_manager.get_font_names())
        return [name for part in _CJK for name in names if part in name][:1]

    if not installed():  # matplotlib's list of fonts may be older than the font.
        known = {font.fname for font in font_manager.fontManager.ttflist}
        for path in sorted(set(font_manager.findSystemFonts()) - known):
            try:
                font_manager.fontManager.addfont(path)
            except (OSError, RuntimeError):
                continue
    return installed()


def finish(ax: Any, title: str, *names: str) -> Any:
    """A $ in a label is no formula, and Chinese gets a font that has it."""
    ax.set_title(title, fontsize="medium")
    for axis, name in zip("xyz", names, strict=False):
        getattr(ax, f"set_{axis}label")(name)
    own = [ax.title, ax.xaxis.label, ax.yaxis.label]
    texts: list[Text] = own + (list(ax.get_legend().get_texts()) if ax.get_legend() else [])
    for text in texts:
        text.set_parse_math(False)
        if max(text.get_text(), default="") >= "\u2e80":
            text.set_fontfamily([*text.get_fontfamily(), *_fallback_fonts()])
    return ax


def picture_format(path: FileName) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ValueError(f"Cannot write {path}: name it .png, .svg, .pdf or .jpg.")
    return suffix


def save(figure: Figure, path: FileName) -> None:
    """Write a picture whole or not at all, in the format of its name."""
    content = io.BytesIO()
    figure.savefig(content, format=picture_format(path), dpi=150)
    with replacing(path) as file:
        file.write(content.getvalue())
