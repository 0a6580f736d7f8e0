"""dcq's semantic tagger beside PyMUSAS, given the same tokens, lemmas and parts of speech.

python benchmarks/papers/semantic_tags.py TREEBANK.conllu LEXICON EXPRESSIONS [--core-pos]

PyMUSAS does not support Python 3.15 yet, so this needs 3.14.
"""

import time
from argparse import ArgumentParser
from itertools import chain

import numpy as np
from pymusas.lexicon_collection import LexiconCollection, MWELexiconCollection
from pymusas.pos_mapper import UPOS_TO_USAS_CORE, USAS_CORE_TO_UPOS
from pymusas.rankers.lexicon_entry import ContextualRuleBasedRanker
from pymusas.taggers.rule_based import RuleBasedTagger
from pymusas.taggers.rules.mwe import MWERule
from pymusas.taggers.rules.single_word import SingleWordRule

import dcq
from dcq.text.treebank import read_conllu, unzip
from dcq.text.words import lemma


def reference(lexicon, expressions, core_pos):
    entries = (LexiconCollection.from_tsv(lexicon, include_pos=flag) for flag in (True, False))
    rules = [SingleWordRule(*entries, UPOS_TO_USAS_CORE if core_pos else None)]
    if expressions:
        templates = MWELexiconCollection.from_tsv(expressions)
        rules.append(MWERule(templates, USAS_CORE_TO_UPOS if core_pos else None))
    ranker = ContextualRuleBasedRanker(*ContextualRuleBasedRanker.get_construction_arguments(rules))
    return RuleBasedTagger(rules, ranker, {"PUNCT"}, {"NUM"})


def main():
    parser = ArgumentParser(description=__doc__)
    for name in ("treebank", "lexicon", "expressions"):
        parser.add_argument(name)
    parser.add_argument("--language", default="en")
    parser.add_argument("--core-pos", action="store_true", help="the lexicon says noun, not NOUN")
    options = parser.parse_args()
    tokens, tags = zip(*(unzip(s.words) for s in read_conllu(options.treebank)), strict=True)
    lemmas = [[lemma(token, options.language) for token in own] for own in tokens]
    # PyMUSAS is slow on these.
    for expressions, size in (
        (None, None),
        (options.expressions, 300),
    ):
        given = tokens[:size], lemmas[:size], tags[:size]
        theirs = reference(options.lexicon, expressions, options.core_pos)
        ours = dcq.SemanticTagger(options.lexicon, expressions)
        ours.tag(*(part[:1] for part in given))  # Builds its index, as PyMUSAS has above.
        start = time.perf_counter()
        found = ours.tag(*given)
        middle = time.perf_counter()
        expected = [
            names[0] for sentence in zip(*given, strict=True) for names, _ in theirs(*sentence)
        ]
        ratio = (time.perf_counter() - middle) / (middle - start)
        agreement = np.mean(np.array(expected) == list(chain.from_iterable(found)))
        kind = "with expressions" if expressions else "single words"
        print(f"{kind}: {len(expected):,} tokens, {agreement:.2%} agree, {ratio:.0f}x the speed")


if __name__ == "__main__":
    main()
