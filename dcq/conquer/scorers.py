"""The built-in scorers. To add one, give it a folder beside these, and add its name to `SCORERS`.

A scorer's folder has these modules, of which only the first three are required:

    model        The trained `Scorer`. It imports neither Dask nor the folder's `train`.
    train        Its tasks. If it has `trainers_for(preset, n_outputs)`, the presets add those.
    schema       `PARTS`: what it stores in a model file, with the checks of those parts.
    update       For a scorer on n-grams: how it learns from more rows.
    compression  For a scorer on n-grams: `packer_for(scorer, exclusive, n_bytes)`.
"""

from importlib import import_module
from types import ModuleType

SCORERS = ("linear", "trees", "gru", "encoder")


def module_of(scorer: str, job: str) -> ModuleType:
    """Import one module of a scorer's folder, which happens only once that job is needed."""
    return import_module(f"dcq.conquer.{scorer}.{job}")
