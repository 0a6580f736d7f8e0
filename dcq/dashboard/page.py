"""The one HTML page that is both the live dashboard and the saved report."""

from typing import Any

from bokeh.embed import json_item
from bokeh.resources import Resources

from dcq.dashboard import plots
from dcq.dashboard.templates import template
from dcq.dashboard.timeline import STEPS


def render(report: dict[str, Any] | None = None) -> str:
    """Render the page, with BokehJS inside it. With no `report`, it polls for its state."""
    drawn = plots.OF_A_RUN + ([] if report is None else plots.OF_SCORES)
    state = report["state"] if report else {"tables": {}, "texts": {}, "shown": []}
    return template("page.html").render(
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="warn").render_js(),
        figures={plot.__name__: json_item(plot(), plot.__name__) for plot in drawn},
        steps=STEPS,
        report=report,
        state=state,
    )
