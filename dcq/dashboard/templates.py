"""The pages' templates, in which all that comes from users stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, Template


def template(name: str) -> Template:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {}  # Sorted keys would break Bokeh's references.
    return templates.get_template(name)
