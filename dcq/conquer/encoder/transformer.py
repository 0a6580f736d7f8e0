"""A transformer in memory, which turns texts into vectors on ONNX Runtime."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import onnxruntime
import safetensors.numpy
from tokenizers import Tokenizer

from dcq.conquer.encoder.files import CONFIG, LIMITS, POOLING, TOKENIZER, WEIGHTS, Files, settings
from dcq.conquer.encoder.graph import Shape, build_graph
from dcq.support.errors import check_choice

# By architecture, the row of the position embeddings that a text's first token has.
_FIRST_PLACE = {
    "bert": 0,
    "distilbert": 0,
    "camembert": 2,
    "mpnet": 2,
    "roberta": 2,
    "xlm-roberta": 2,
}
# For each part of a transformer, the names that the architectures give its weights.
_PARTS = {
    "words": r"embeddings\.word_embeddings",
    "places": r"embeddings\.position_embeddings",
    "types": r"embeddings\.token_type_embeddings",
    "distances": r"encoder\.relative_attention_bias",
    "norm": r"embeddings\.LayerNorm",
    "query": r"attention\.(self\.query|attn\.q|q_lin)",
    "key": r"attention\.(self\.key|attn\.k|k_lin)",
    "value": r"attention\.(self\.value|attn\.v|v_lin)",
    "mix": r"attention\.(output\.dense|attn\.o|out_lin)",
    "mix_norm": r"attention\.(output\.)?LayerNorm|sa_layer_norm",
    "up": r"intermediate\.dense|ffn\.lin1",
    "down": r"output\.dense|ffn\.lin2",
    "down_norm": r"output\.LayerNorm|output_layer_norm",
}
_POOLINGS = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "lasttoken": lambda states: states[:, -1],
}
_GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")
_TOKENS_PER_CALL = 192  # More would not fit in the processor's cache.
_CHARACTERS_PER_TOKEN = 16  # A text is cut first, so that a very long one costs no more.


class Transformer:
    """A loaded encoder. Each call takes one core, and any thread may call it."""

    def __init__(self, files: Files) -> None:
        config, limits = settings(files, CONFIG), settings(files, LIMITS)
        check_choice("an encoder's model_type", config.get("model_type"), _FIRST_PLACE)
        check_choice(
            "an encoder's activation",
            config.get("hidden_act", config.get("activation", "gelu")),
            ["gelu"],
        )
        check_choice(
            "an encoder's position_embedding_type",
            config.get("position_embedding_type", "absolute"),
            ["absolute"],
        )
        weights = _by_part(safetensors.numpy.load(files[WEIGHTS]))
        self._words, self._distances = weights["words.weight"], weights.get("distances.weight")
        self._places = weights["places.weight"][_FIRST_PLACE[config["model_type"]] :]
        self._places = self._places + weights.get("types.weight", [0])[0]
        self._max_tokens = min(len(self._places), limits.get("max_seq_length") or len(self._places))
        self._lowers = limits.get("do_lower_case")
        self._poolings = _poolings(settings(files, POOLING))
        self._tokenizer = Tokenizer.from_buffer(files[TOKENIZER])
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._max_tokens)
        self._session = _session(weights, config)

    def encode(self, texts: list[str]) -> np.ndarray:
        """Return a unit vector per text. Texts of one length go together, so none is padded."""
        by_length = defaultdict(list)
        for row, text in enumerate(texts):
            text = text[: _CHARACTERS_PER_TOKEN * self._max_tokens].strip()
            ids = self._tokenizer.encode(text.lower() if self._lowers else text).ids or [0]
            by_length[len(ids)].append((row, ids))
        vectors = np.empty((len(texts), self._words.shape[1] * len(self._poolings)), np.float32)
        for length, group in by_length.items():
            for first in range(0, len(group), step := max(1, _TOKENS_PER_CALL // length)):
                rows, batch = zip(*group[first : first + step], strict=True)
                vectors[list(rows)] = self._pooled(np.array(batch))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        inputs = {"embeddings": self._words[ids] + self._places[: ids.shape[1]]}
        if self._distances is not None:
            inputs["bias"] = _bias_by_distance(self._distances, ids.shape[1])
        (states,) = self._session.run(None, inputs)
        return np.hstack([_POOLINGS[name](states) for name in self._poolings])


def _by_part(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give the weights one set of names, such as "3.query.bias", whatever the architecture."""
    weights = {}
    for part, spelling in _PARTS.items():
        pattern = rf"(\w+\.)?(\w+\.layer\.(?P<layer>\d+\.))?({spelling})\.(?P<kind>\w+)"
        for name, tensor in tensors.items():
            if match := re.fullmatch(pattern, name):
                kind = {"gamma": "weight", "beta": "bias"}.get(match["kind"], match["kind"])
                weights[f"{match['layer'] or ''}{part}.{kind}"] = np.asarray(tensor, np.float32)
    return weights


def _poolings(config: dict[str, Any]) -> list[str]:
    """List the pooling modes. sentence-transformers has written them both as flags and as names."""
    flagged = [
        key.split("_")[2] for key in config if key.startswith("pooling_mode_") and config[key]
    ]
    names = np.atleast_1d(config.get("pooling_mode") or flagged or "mean").tolist()
    for name in names:
        check_choice("an encoder's pooling", name, _POOLINGS)
    return names


def _session(
    weights: dict[str, np.ndarray], config: dict[str, Any]
) -> onnxruntime.InferenceSession:
    shape = Shape(
        config.get("num_hidden_layers") or config["n_layers"],
        config.get("num_attention_heads") or config["n_heads"],
        config.get("layer_norm_eps", 1e-12),
        "distances.weight" in weights,
    )
    options = onnxruntime.SessionOptions()
    # Dask's threads fill the cores, and a pool of threads would not survive a fork.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    gpus = [provider for provider in _GPUS if provider in onnxruntime.get_available_providers()]
    graph = build_graph(weights, shape, on_gpu=bool(gpus))
    return onnxruntime.InferenceSession(graph, options, [*gpus, "CPUExecutionProvider"])


def _bias_by_distance(table: np.ndarray, length: int) -> np.ndarray:
    """Look up MPNet's attention bias for each pair of positions.

    In each direction there is a bucket for each distance up to 8, and then 8 more up to 128.
    """
    ahead = np.arange(length) - np.arange(length)[:, None]
    far = (8 + 2 * np.log2(abs(ahead).clip(8) / 8)).astype(int).clip(max=15)
    buckets = 16 * (ahead > 0) + np.where(abs(ahead) < 8, abs(ahead), far)
    return np.ascontiguousarray(table[buckets].transpose(2, 0, 1)[None])
