"""A BERT with random layers, whose word vectors know what topic each word is of."""

import json

import numpy as np
import pandas as pd
from safetensors.numpy import save_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH, N_HEADS, N_LAYERS, N_TOPICS, MAX_TOKENS = 32, 4, 2, 4, 40
WORDS = sorted(
    {"".join(own) for own in np.random.default_rng(0).choice(list("bcdfghklmnprst"), (1_200, 7))}
)
TOKENS = ["[UNK]", "[CLS]", "[SEP]", "query", *WORDS]
_DENSE = {
    **{f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")},
    "attention.output.dense": (WIDTH, WIDTH),
    "intermediate.dense": (2 * WIDTH, WIDTH),
    "output.dense": (WIDTH, 2 * WIDTH),
}


def topic_rows(n_rows, seed, n_topics=2, shares=None):
    """Half of a text's words are of its topic. Few rows show few of the words."""
    random = np.random.default_rng(seed)
    topics = random.choice(n_topics, n_rows, p=shares)
    own = np.where(
        random.random((n_rows, 8)) < 0.5,
        topics[:, None],
        random.integers(N_TOPICS, size=(n_rows, 8)),
    )
    words = np.array(WORDS)[
        N_TOPICS * random.integers(len(WORDS) // N_TOPICS, size=own.shape) + own
    ]
    return pd.DataFrame(
        {"text": [" ".join(row) for row in words], "label": [f"t{n}" for n in topics]}
    )


def write_encoder(folder, knowledge=2.0, **json_files):
    """Return its weights."""
    random, weights = np.random.default_rng(0), {}
    topics = random.normal(size=(N_TOPICS, WIDTH))[np.arange(len(TOKENS)) % N_TOPICS]
    for name, rows in {"word": len(TOKENS), "position": MAX_TOKENS, "token_type": 2}.items():
        weights[f"embeddings.{name}_embeddings.weight"] = random.normal(0, 0.3, (rows, WIDTH))
    weights["embeddings.word_embeddings.weight"] += 0.3 * knowledge * topics
    shapes = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in range(N_LAYERS):
        norms = dict.fromkeys(["attention.output.LayerNorm", "output.LayerNorm"], (WIDTH,))
        shapes |= {f"encoder.layer.{layer}.{name}": own for name, own in (_DENSE | norms).items()}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, 0.15, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.2, shape[0])
    (folder / "1_Pooling").mkdir(parents=True)
    save_file(
        {name: own.astype("f4") for name, own in weights.items()}, folder / "model.safetensors"
    )
    tokenizer = Tokenizer(models.WordLevel({token: n for n, token in enumerate(TOKENS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"model_type": "bert", "num_hidden_layers": N_LAYERS, "num_attention_heads": N_HEADS}
    for name, content in ({"config": config} | json_files).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return weights


def plain_states(weights, text):
    """The last layer, for one text, in floats."""

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    ids = [1, *map(TOKENS.index, text.split()[: MAX_TOKENS - 2]), 2]
    words, places, types = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = norm(words[ids] + places[: len(ids)] + types[0], "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(N_LAYERS)):
        q, k, v = (
            np.split(dense(x, f"{layer}.attention.self.{name}"), N_HEADS, axis=1)
            for name in ("query", "key", "value")
        )
        heads = [
            softmax(a @ b.T / (WIDTH / N_HEADS) ** 0.5, axis=1) @ c
            for a, b, c in zip(q, k, v, strict=True)
        ]
        x = norm(
            x + dense(np.hstack(heads), f"{layer}.attention.output.dense"),
            f"{layer}.attention.output",
        )
        wide = dense(x, f"{layer}.intermediate.dense")
        x = norm(
            x + dense(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"),
            f"{layer}.output",
        )
    return x
