"""Random scenarios of ordinary data, in which dcq is held against a plain reference."""
