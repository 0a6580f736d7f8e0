"""The scorers that each preset trains."""

from dcq.training.linear.trainer import LinearTrainer
from dcq.training.protocols import Folds, ScorerTrainer
from dcq.training.recurrent import GruTrainer

PRESETS = ("fast", "default", "accurate")


def preset_trainers(preset: str, folds: Folds) -> list[ScorerTrainer]:
    networks = [GruTrainer()] if preset == "accurate" and len(folds) == 1 else []
    return [LinearTrainer(preset), *networks]
