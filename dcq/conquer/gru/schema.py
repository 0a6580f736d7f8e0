"""How recurrent networks are stored in a model file, and checked when read."""

from typing import TYPE_CHECKING

from dcq.persistence.parts import Array, Schema, part

if TYPE_CHECKING:
    from dcq.conquer.gru.model import Gru


def _recurrent_network_is_sound(part: Gru) -> bool:
    return len(part.weights.words) == part.lexicon.n_inputs


PARTS: Schema = {
    "recurrent scorer": part("dcq.conquer.gru.model:GruScorer", networks=list),
    "recurrent network": part(
        "dcq.conquer.gru.model:Gru",
        _recurrent_network_is_sound,
        lexicon=object,
        backwards=bool,
        weights=tuple,
    ),
    "lexicon": part(
        "dcq.conquer.gru.inputs:Lexicon", word_hashes=Array.of("u8", "words"), bigrams=object
    ),
    "recurrent weights": part(
        "dcq.conquer.gru.kernels:Weights",
        words=Array.of("f4", "words", 96),
        recurrent=Array.of("f4", 32, 96),
        output=Array.of("f4", "outputs", 65),
    ),
}
