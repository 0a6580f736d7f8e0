# Every public name. Type checkers and editors read this file, and `__init__.py` imports from it
# each name that is used.

from .analyses.audit import suspect_labels as suspect_labels
from .analyses.deduplicating import find_duplicates as find_duplicates
from .analyses.suggesting import suggest as suggest
from .cluster import local_cluster as local_cluster
from .conquer.linear.options import Linear as Linear
from .conquer.per_cluster.selection import Select as Select
from .conquer.per_cluster.terms import Terms as Terms
from .conquer.scorer import Scorer as Scorer
from .conquer.trainer import ScorerTrainer as ScorerTrainer
from .conquer.trainer import TrainedScorer as TrainedScorer
from .corpus.generated import generate_corpus as generate_corpus
from .corpus.reading import read_corpus as read_corpus
from .corpus.sentiment140 import read_sentiment140 as read_sentiment140
from .dashboard.live import add_dashboard as add_dashboard
from .divide.baselines import KMeans as KMeans
from .divide.baselines import RandomSplit as RandomSplit
from .divide.clara import Clara as Clara
from .divide.clara import Pam as Pam
from .divide.levenshtein import levenshtein_matrix as levenshtein_matrix
from .divide.medoids import pam as pam
from .divide.partitioner import Partition as Partition
from .divide.partitioner import Partitioner as Partitioner
from .divide.routing import Router as Router
from .estimators.classifier import DCQClassifier as DCQClassifier
from .estimators.recipes import recipe as recipe
from .estimators.saved import load as load
from .estimators.topics import TopicModel as TopicModel
from .evaluation.comparison import paired_test as paired_test
from .evaluation.comparison import plot_scores as plot_scores
from .evaluation.comparison import relative_f1 as relative_f1
from .evaluation.cross_validation import cross_validate as cross_validate
from .evaluation.report import Report as Report
from .pipeline.predictor import Predictor as Predictor
from .pipeline.predictor import load_predictor as load_predictor
from .running.progress import progress as progress
from .support.errors import DCQError as DCQError
from .text.batch import Annotator as Annotator
from .text.batch import Tags as Tags
from .text.outside_tags import SpacyTagger as SpacyTagger
from .text.outside_tags import TagColumn as TagColumn
from .text.semantic import SemanticTagger as SemanticTagger
from .text.tagger import PosTagger as PosTagger
from .text.words import Words as Words

__version__: str
