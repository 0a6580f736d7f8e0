"""The live page and the saved report. They listen to events; no stage imports them."""
