"""The Bokeh figures, empty. The page's script fills each through the data source of its name."""

from collections.abc import Callable

from bokeh.models import (
    Axis,
    ColumnDataSource,
    DataRange1d,
    HoverTool,
    NumeralTickFormatter,
    Range1d,
)
from bokeh.plotting import figure

_INK, _FAINT, _BLUE = "#5b6472", "#e8ebf0", "#3a86c8"


def _blank(
    name: str, columns: str, height: int, **options: object
) -> tuple[figure, ColumnDataSource]:
    plot = figure(
        height=height,
        sizing_mode="stretch_width",
        toolbar_location=None,
        tools="",
        outline_line_color=None,
        min_border_left=60,
        **options,
    )
    plot.grid.grid_line_color = _FAINT
    for axis in plot.axis:
        axis.update(axis_line_color=_FAINT, major_tick_line_color=None, minor_tick_line_color=None)
        axis.update(major_label_text_color=_INK, axis_label_text_color=_INK)
        axis.update(axis_label_text_font_style="normal", axis_label_text_font_size="11px")
    plot.yaxis.ticker.desired_num_ticks = 4
    return plot, ColumnDataSource({column: [] for column in columns.split()}, name=name)


def _over_time(
    name: str, columns: str, height: int, **options: object
) -> tuple[figure, ColumnDataSource]:
    return _blank(name, columns, height, x_range=Range1d(0, 1, name="clock"), **options)


def _anchor(plot: figure, x: float, y: float) -> None:
    """Add an invisible point, since automatic ranges need one until data comes."""
    plot.scatter([x], [y], size=0, alpha=0)


def _percent(*axes: Axis) -> None:
    for axis in axes:
        axis.formatter = NumeralTickFormatter(format="0.[000]%")


def _whole_numbers(axis: Axis) -> None:
    axis.ticker.update(min_interval=1, desired_num_ticks=8)


def timeline() -> figure:
    plot, source = _over_time(
        "timeline", "start stop thread stage colour", 125, x_axis_label="seconds"
    )
    plot.hbar(
        "thread",
        0.8,
        "stop",
        "start",
        color="colour",
        line_color="white",
        line_width=0.4,
        source=source,
    )
    _anchor(plot, 0, 1)
    plot.y_range.flipped, plot.yaxis.axis_label, plot.ygrid.visible = True, "thread", False
    _whole_numbers(plot.yaxis)
    plot.add_tools(HoverTool(tooltips="@stage, from @start{0.00} to @stop{0.00} s"))
    return plot


def cores() -> figure:
    plot, source = _over_time("cores", "name seconds use colour", 120, y_range=(0, 1.05))
    plot.multi_line("seconds", "use", color="colour", line_width=2, alpha=0.85, source=source)
    _percent(plot.yaxis)
    plot.add_tools(HoverTool(tooltips="@name"))
    return plot


def memory() -> figure:
    plot, source = _over_time(
        "memory", "seconds gigabytes busy", 100, y_range=DataRange1d(start=0), y_axis_label="GB"
    )
    plot.varea("seconds", 0, "gigabytes", color=_BLUE, alpha=0.15, source=source)
    _anchor(plot, 0, 0.1)
    plot.line("seconds", "gigabytes", color=_BLUE, line_width=2, source=source)
    return plot


def sizes() -> figure:
    plot, source = _blank("sizes", "cluster rows", 130, y_range=DataRange1d(start=0))
    plot.vbar("cluster", 0.7, "rows", color="#e9b820", source=source)
    _anchor(plot, 0, 1)
    plot.yaxis.formatter, plot.xgrid.visible = NumeralTickFormatter(format="0,0"), False
    plot.yaxis.ticker.min_interval = 1
    _whole_numbers(plot.xaxis)
    plot.add_tools(HoverTool(tooltips="cluster @cluster: @rows{0,0} rows"))
    return plot


def replicas() -> figure:
    plot, source = _blank("replicas", "replica share colour", 130, y_range=DataRange1d(start=0))
    plot.scatter("replica", "share", color="colour", size=7, alpha=0.8, source=source)
    _anchor(plot, 1, 0.01)
    _percent(plot.yaxis)
    _whole_numbers(plot.xaxis)
    return plot


def _unit_square(name: str, x: str, y: str) -> figure:
    limits = {"x_range": (0, 1.02), "y_range": (0, 1.02)}
    plot, source = _blank(name, "x y", 250, x_axis_label=x, y_axis_label=y, **limits)
    plot.line("x", "y", color=_BLUE, line_width=2, source=source)
    _percent(plot.xaxis, plot.yaxis)
    return plot


def precision_recall() -> figure:
    return _unit_square("precision_recall", "recall", "precision")


def calibration() -> figure:
    plot = _unit_square("calibration", "stated probability", "how often true")
    plot.scatter("x", "y", color=_BLUE, size=7, source=plot.renderers[0].data_source)
    plot.line([0, 1], [0, 1], color=_INK, line_dash="dotted")
    return plot


OF_A_RUN: list[Callable[[], figure]] = [timeline, cores, memory, sizes, replicas]
OF_SCORES: list[Callable[[], figure]] = [precision_recall, calibration]
