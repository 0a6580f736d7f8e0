"""The live page and the saved page, drawn from plain data."""
