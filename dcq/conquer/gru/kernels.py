"""Kernels of a gated recurrent unit (Cho et al., 2014) that reads a text word by word.

A word is a few inputs, whose vectors are added straight to the gates, so there is no input layer to
multiply by. The scores are linear in the last state and in each unit's greatest.
"""

from typing import Any, NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel_with_loose_sums, simd, wide
from dcq.compiled.ragged import Ragged

WIDTH = wide.LANES
_RESET, _NEW, N_GATES = WIDTH, 2 * WIDTH, 3 * WIDTH  # The update gates come first.
N_SUMMARIES = 2 * WIDTH + 1
MAX_WORDS = 256
_ROWS_PER_STEP = 32
_INPUT_RATES = np.array([0.8, 0.4, 0.4], np.float32)
_RECURRENT_RATE, _OUTPUT_RATE = np.float32(0.004), np.float32(0.002)
_ONE = np.float32(1)


class Weights(NamedTuple):
    words: np.ndarray  # By input and gate.
    recurrent: np.ndarray  # By unit and gate.
    output: np.ndarray  # By output and summary.


class Sequences(NamedTuple):
    texts: Ragged  # Each value is a row of inputs. After the first, 0 stands for none.
    outputs: Ragged  # Those that are positive.
    weights: np.ndarray
    rates: np.ndarray  # Of learning.


class Trace(NamedTuple):
    """What reading a text leaves for learning from it. The first three have a row per word."""

    states: np.ndarray
    recalled: np.ndarray  # What the state adds to the gates; later, the gradient of that.
    gates: np.ndarray
    peaks: np.ndarray  # How many words were read when each unit was greatest.
    summaries: np.ndarray

    @classmethod
    def empty(cls) -> Trace:
        by_word = (simd.zeros((MAX_WORDS + 1, n), np.float32) for n in (WIDTH, N_GATES, N_GATES))
        return cls._make([*by_word, np.zeros(WIDTH, np.float32), np.ones(N_SUMMARIES, np.float32)])


class Gradients(NamedTuple):
    """Of the log-likelihood. The squares set the size of steps, as in AdaGrad and RMSProp."""

    by_gate: np.ndarray  # The recurrent weights, transposed.
    summaries: np.ndarray
    recurrent: np.ndarray
    output: np.ndarray
    word_squares: np.ndarray
    recurrent_squares: np.ndarray

    @classmethod
    def of(cls, weights: Weights) -> Gradients:
        shapes = (N_GATES, WIDTH), (N_SUMMARIES,), weights.recurrent.shape, weights.output.shape
        squares = np.ones(len(weights.words), np.float32), np.ones_like(weights.recurrent)
        return cls._make([*(simd.zeros(shape, np.float32) for shape in shapes), *squares])


@inlined
def _clip(x: Any, limit: float) -> Any:
    x = wide.if_greater(limit, x, x, limit)
    return wide.if_greater(x, -limit, x, -limit)


@inlined
def _tanh(x: Any) -> Any:
    """Within 0.025 of it."""
    x = _clip(x, 3.0)
    return x * wide.multiply_add(x, x, 27) / wide.multiply_add(x * x, 9, 27)


@inlined
def _load_gates(table: np.ndarray, row: int) -> tuple[Any, Any, Any]:
    at = row * N_GATES
    return wide.load(table, at), wide.load(table, at + _RESET), wide.load(table, at + _NEW)


@inlined
def _store_gates(table: np.ndarray, row: int, gates: tuple[Any, Any, Any]) -> None:
    wide.store(table, row * N_GATES, gates[0])
    wide.store(table, row * N_GATES + _RESET, gates[1])
    wide.store(table, row * N_GATES + _NEW, gates[2])


@inlined
def _add_scaled(sums: tuple, factor: np.float32, gates: tuple) -> tuple[Any, Any, Any]:
    return (
        wide.multiply_add(factor, gates[0], sums[0]),
        wide.multiply_add(factor, gates[1], sums[1]),
        wide.multiply_add(factor, gates[2], sums[2]),
    )


@inlined
def _read(words: np.ndarray, weights: Weights, trace: Trace, scores: np.ndarray) -> None:
    for word in words.flat:
        for k in range(0, N_GATES if word else 0, 16):
            simd.prefetch(weights.words, word * N_GATES + k)
    state = greatest = peaks = zero = wide.fill(0)
    for at in range(len(words)):
        recalled = zero, zero, zero
        for unit in range(WIDTH if at else 0):
            from_unit = _load_gates(weights.recurrent, unit)
            recalled = _add_scaled(recalled, trace.states[at, unit], from_unit)
        _store_gates(trace.recalled, at, recalled)
        own = _load_gates(weights.words, np.int64(words[at, 0]))
        for other in words[at, 1:]:
            if other:
                own = _add_scaled(own, _ONE, _load_gates(weights.words, np.int64(other)))
        reset = wide.multiply_add(_tanh(own[1] + recalled[1]), 0.5, 0.5)
        update = wide.multiply_add(_tanh(own[0] + recalled[0]), 0.5, 0.5)
        new = _tanh(wide.multiply_add(reset, recalled[2], own[2]))
        _store_gates(trace.gates, at, (update, reset, new))
        state = wide.multiply_add(update, new - state, state)
        wide.store(trace.states, (at + 1) * WIDTH, state)
        peaks = wide.if_greater(state, greatest, at + 1, peaks)
        greatest = wide.if_greater(state, greatest, state, greatest)
    wide.store(trace.peaks, 0, peaks)
    wide.store(trace.summaries, 0, state)
    wide.store(trace.summaries, WIDTH, greatest)
    for output in range(len(scores)):
        first = output * N_SUMMARIES
        terms = state * wide.load(weights.output, first)
        terms = wide.multiply_add(greatest, wide.load(weights.output, first + WIDTH), terms)
        scores[output] = wide.total(terms) + weights.output[output, N_SUMMARIES - 1]


@inlined
def _go_back(
    words: np.ndarray, rate: np.float32, weights: Weights, trace: Trace, gradients: Gradients
) -> None:
    """Move the words' vectors, and add to the gradient of the recurrent weights."""
    of_state, of_peaks = wide.load(gradients.summaries, 0), wide.load(gradients.summaries, WIDTH)
    for at in range(len(words) - 1, -1, -1):
        peaking = wide.if_greater(wide.load(trace.peaks, 0), at, of_peaks, 0)
        of_state, of_peaks = _clip(of_state + peaking, 2.0), of_peaks - peaking
        update, reset, new = _load_gates(trace.gates, at)
        moved, kept = of_state * update, 1 - update
        of_update = moved * (new - wide.load(trace.states, at * WIDTH)) * (kept + kept)
        of_new = moved * (1 - new * new)
        of_recalled = of_new * reset
        of_reset = of_recalled * wide.load(trace.recalled, at * N_GATES + _NEW) * (2 - 2 * reset)
        _store_gates(trace.recalled, at, (of_update, of_reset, of_recalled))
        _move_inputs(words[at], (of_update, of_reset, of_new), rate, weights, gradients)
        if at:
            of_state = of_state * kept + _through_gates(trace.recalled[at], gradients.by_gate)
    for unit in range(WIDTH):
        sums = _load_gates(gradients.recurrent, unit)
        for at in range(1, len(words)):
            sums = _add_scaled(sums, trace.states[at, unit], _load_gates(trace.recalled, at))
        _store_gates(gradients.recurrent, unit, sums)


@inlined
def _move_inputs(
    inputs: np.ndarray, of_gates: tuple, rate: np.float32, weights: Weights, gradients: Gradients
) -> None:
    update, reset, new = of_gates
    square = wide.total(update * update + reset * reset + new * new)
    for place in range(len(inputs)):
        row = np.int64(inputs[place])
        if row or not place:
            gradients.word_squares[row] += square
            step = rate * _INPUT_RATES[place] / np.sqrt(np.sqrt(gradients.word_squares[row]))
            moved = _add_scaled(_load_gates(weights.words, row), step, of_gates)
            _store_gates(weights.words, row, moved)


@inlined
def _through_gates(of_gates: np.ndarray, by_gate: np.ndarray) -> Any:
    """In three sums, as each step of one must wait for the last."""
    a = b = c = wide.fill(0)
    for gate in range(0, N_GATES, 3):
        a = wide.multiply_add(of_gates[gate], wide.load(by_gate, gate * WIDTH), a)
        b = wide.multiply_add(of_gates[gate + 1], wide.load(by_gate, (gate + 1) * WIDTH), b)
        c = wide.multiply_add(of_gates[gate + 2], wide.load(by_gate, (gate + 2) * WIDTH), c)
    return a + b + c


@inlined
def _transpose(weights: Weights, gradients: Gradients) -> None:
    for unit in range(WIDTH):
        for gate in range(N_GATES):
            gradients.by_gate[gate, unit] = weights.recurrent[unit, gate]


@inlined
def _step(rate: np.float32, weights: Weights, gradients: Gradients) -> None:
    for unit in range(WIDTH):
        own, squares = gradients.recurrent[unit], gradients.recurrent_squares[unit]
        for k in range(N_GATES):
            squares[k] += np.float32(0.01) * (own[k] * own[k] + np.float32(1e-6) - squares[k])
            weights.recurrent[unit, k] += rate * _RECURRENT_RATE * own[k] / np.sqrt(squares[k])
            own[k] = 0
    _transpose(weights, gradients)
    for output in range(len(weights.output)):
        for k in range(N_SUMMARIES):
            weights.output[output, k] += rate * _OUTPUT_RATE * gradients.output[output, k]
            gradients.output[output, k] = 0


@kernel_with_loose_sums
def score(texts: Ragged, weights: Weights, trace: Trace, out: np.ndarray) -> None:
    for row in range(len(out)):
        _read(texts.values[texts.offsets[row] : texts.offsets[row + 1]], weights, trace, out[row])


@kernel_with_loose_sums
def learn(
    examples: Sequences, weights: Weights, trace: Trace, gradients: Gradients, errors: np.ndarray
) -> None:
    """A pass of logistic regression for each output."""
    texts, outputs, row_weights, rates = examples
    _transpose(weights, gradients)
    for row in range(len(rates)):
        words = texts.values[texts.offsets[row] : texts.offsets[row + 1]]
        _read(words, weights, trace, errors)
        for output in range(len(errors)):
            errors[output] = -_ONE / (_ONE + np.exp(-errors[output]))
        for output in outputs.values[outputs.offsets[row] : outputs.offsets[row + 1]]:
            errors[output] += _ONE
        for k in range(N_SUMMARIES):
            gradients.summaries[k] = 0
        for output in range(len(errors)):
            error = errors[output] * row_weights[row]
            for k in range(N_SUMMARIES):
                gradients.summaries[k] += error * weights.output[output, k]
                gradients.output[output, k] += error * trace.summaries[k]
        _go_back(words, rates[row], weights, trace, gradients)
        if (row + 1) % _ROWS_PER_STEP == 0:
            _step(rates[row], weights, gradients)
