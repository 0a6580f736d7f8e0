"""Telling the tokens that say what a text is about from those that show only its style."""

from functools import cache

import numpy as np

from dcq.text.scanner import EMOJI, HASHTAG, WORD
from dcq.text.tokens import Tokens, Types, tokenise_strings
from dcq.text.words import stop_list

# These are closed classes of words. scikit-learn's list also has nouns, such as "bill".
_ENGLISH_FUNCTION_WORDS = """
a an the this that these those some any each every all both either neither no such other another
i me my mine myself we us our ours you your yours yourself u ur he him his she her hers it its
itself they them their theirs there here who whom whose which what when where why how
am is are was were be been being have has had having do does did doing
will would shall should can could may might must cannot can't won't i'm i've i'll i'd you're
it's im ive dont cant wont didnt doesnt isnt thats
and or but nor so yet if then than because as while though although whether
of to in on at by for with from into onto about over after before between through during until
not just only also too very really quite still even now again much many more most rt
"""


def is_content(types: Types) -> np.ndarray:
    """Flag the words, hashtags and emoji, except the function words of English and Portuguese."""
    return np.isin(types.kinds, [WORD, HASHTAG, EMOJI]) & ~np.isin(types.word_hashes, _stopped())


def content_only(tokens: Tokens) -> Tokens:
    return tokens._replace(ids=tokens.ids.where(is_content(tokens.types)[tokens.ids.values]))


@cache
def _stopped() -> np.ndarray:
    return tokenise_strings([_ENGLISH_FUNCTION_WORDS, *stop_list("pt")]).types.word_hashes
