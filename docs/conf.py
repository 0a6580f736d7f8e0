"""Sphinx's settings, for `make docs`."""

import dcq

project, release = "dcq", dcq.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3  # So that links to sections work here as they do on a forge.
autodoc_typehints = "none"  # The docstrings give the types in words.
autodoc_member_order = "bysource"
napoleon_google_docstring, napoleon_use_ivar = False, True
strip_signature_backslash = True  # With this, napoleon keeps the underscore that ends `classes_`.
