"""Kernels of a gated recurrent unit (Cho et al., 2014) that reads a text word by word.

A word's vector is added straight to the gates, so there is no input layer to multiply by. The
scores are linear in the last state and in each unit's greatest.
"""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel_with_loose_sums, simd
from dcq.compiled.ragged import Ragged

WIDTH = 32
_RESET, _NEW, N_GATES = WIDTH, 2 * WIDTH, 3 * WIDTH  # The update gates come first.
N_SUMMARIES = 2 * WIDTH + 1
MAX_WORDS = 256
_ROWS_PER_STEP = 32
_WORD_RATE, _RECURRENT_RATE, _OUTPUT_RATE = map(np.float32, [0.8, 0.004, 0.002])
_ZERO, _HALF, _ONE, _TWO = map(np.float32, [0, 0.5, 1, 2])


class Weights(NamedTuple):
    words: np.ndarray  # By word and gate.
    recurrent: np.ndarray  # By unit and gate.
    output: np.ndarray  # By output and summary.


class Sequences(NamedTuple):
    texts: Ragged
    outputs: Ragged  # Those that are positive.
    weights: np.ndarray
    rates: np.ndarray  # Of learning.


class Trace(NamedTuple):
    """What reading a text leaves for learning from it. The first three have a row per word."""

    states: np.ndarray
    recalled: np.ndarray  # What the state adds to the gates; later, the gradient of that.
    gates: np.ndarray
    peaks: np.ndarray  # The word at which each unit was greatest.
    summaries: np.ndarray

    @classmethod
    def empty(cls) -> "Trace":
        by_word = (simd.zeros((MAX_WORDS + 4, n), np.float32) for n in (WIDTH, N_GATES, N_GATES))
        return cls._make([*by_word, np.zeros(WIDTH, np.int32), np.ones(N_SUMMARIES, np.float32)])


class Gradients(NamedTuple):
    """Of the log-likelihood. The squares set the size of steps, as in AdaGrad and RMSProp."""

    gates: np.ndarray
    summaries: np.ndarray
    recurrent: np.ndarray
    output: np.ndarray
    word_squares: np.ndarray
    recurrent_squares: np.ndarray

    @classmethod
    def of(cls, weights: Weights) -> "Gradients":
        shapes = (N_GATES,), (N_SUMMARIES,), weights.recurrent.shape, weights.output.shape
        squares = np.ones(len(weights.words), np.float32), np.ones_like(weights.recurrent)
        return cls._make([*(simd.zeros(shape, np.float32) for shape in shapes), *squares])


@inlined
def _tanh(x: np.float32) -> np.float32:
    """Within 0.025 of it, and in a form that vectorises."""
    x = min(max(x, np.float32(-3)), np.float32(3))
    return x * (np.float32(27) + x * x) / (np.float32(27) + np.float32(9) * x * x)


@inlined
def _read(words: np.ndarray, weights: Weights, trace: Trace, scores: np.ndarray) -> None:
    by_unit, summaries, peaks = weights.recurrent, trace.summaries, trace.peaks
    for word in words:
        for k in range(0, N_GATES, 16):
            simd.prefetch(weights.words, word * N_GATES + k)
    for k in range(WIDTH):
        summaries[WIDTH + k], peaks[k] = 0, -1
    for at in range(len(words)):
        state, after, vector = trace.states[at], trace.states[at + 1], weights.words[words[at]]
        recalled, gates = trace.recalled[at], trace.gates[at]
        for k in range(N_GATES):
            recalled[k] = 0
        for unit in range(0, WIDTH, 4):
            _add_four(state[unit:], by_unit[unit:], recalled)
        for k in range(_NEW):
            gates[k] = _HALF + _HALF * _tanh(vector[k] + recalled[k])
        for k in range(WIDTH):
            gates[_NEW + k] = _tanh(vector[_NEW + k] + gates[_RESET + k] * recalled[_NEW + k])
        for k in range(WIDTH):
            after[k] = state[k] + gates[k] * (gates[_NEW + k] - state[k])
        for k in range(WIDTH):
            value, greatest, peak = after[k], summaries[WIDTH + k], peaks[k]
            peaks[k] = np.int32(at) if value > greatest else peak
            summaries[WIDTH + k] = max(value, greatest)
    for k in range(WIDTH):
        summaries[k] = trace.states[len(words), k]
    for output in range(len(scores)):
        total = _ZERO
        for k in range(N_SUMMARIES):
            total += weights.output[output, k] * summaries[k]
        scores[output] = total


@inlined
def _go_back(
    words: np.ndarray, rate: np.float32, weights: Weights, trace: Trace, gradients: Gradients
) -> None:
    """Move the words' vectors, and add to the gradient of the recurrent weights."""
    of_gates, of_state, by_unit = gradients.gates, gradients.summaries, weights.recurrent
    for at in range(len(words) - 1, -1, -1):
        state, recalled, gates = trace.states[at], trace.recalled[at], trace.gates[at]
        for k in range(WIDTH):
            total = of_state[k] + of_state[WIDTH + k] * np.float32(trace.peaks[k] == at)
            of_state[k] = min(max(total, -_TWO), _TWO)
        for k in range(WIDTH):
            update, new = gates[k], gates[_NEW + k]
            of_gates[k] = of_state[k] * (new - state[k]) * _TWO * update * (_ONE - update)
            of_gates[_NEW + k] = of_state[k] * update * (_ONE - new * new)
            of_state[k] *= _ONE - update
        for k in range(WIDTH):
            reset, of_new = gates[_RESET + k], of_gates[_NEW + k]
            of_gates[_RESET + k] = of_new * recalled[_NEW + k] * _TWO * reset * (_ONE - reset)
            recalled[_NEW + k] = of_new * reset
        for k in range(_NEW):
            recalled[k] = of_gates[k]
        squares, vector = gradients.word_squares[words[at]], weights.words[words[at]]
        for k in range(N_GATES):
            squares += of_gates[k] * of_gates[k]
        gradients.word_squares[words[at]] = squares
        step = rate * _WORD_RATE / np.sqrt(np.sqrt(squares))
        for k in range(N_GATES):
            vector[k] += step * of_gates[k]
        for unit in range(0, WIDTH, 4):
            a = b = c = d = _ZERO
            for k in range(N_GATES):
                a, b = a + by_unit[unit, k] * recalled[k], b + by_unit[unit + 1, k] * recalled[k]
                c, d = (
                    c + by_unit[unit + 2, k] * recalled[k],
                    d + by_unit[unit + 3, k] * recalled[k],
                )
            of_state[unit], of_state[unit + 1] = of_state[unit] + a, of_state[unit + 1] + b
            of_state[unit + 2], of_state[unit + 3] = of_state[unit + 2] + c, of_state[unit + 3] + d
    for at in range(len(words), len(words) + 3):
        for k in range(N_GATES):
            trace.recalled[at, k] = 0
    for at in range(0, len(words), 4):
        for unit in range(WIDTH):
            _add_four(trace.states[at:, unit], trace.recalled[at:], gradients.recurrent[unit])


@inlined
def _add_four(factors: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Add the first four rows times their factors. Four at once make fewer trips to `out`."""
    a, b, c, d = factors[0], factors[1], factors[2], factors[3]
    for k in range(N_GATES):
        out[k] += a * rows[0, k] + b * rows[1, k] + c * rows[2, k] + d * rows[3, k]


@inlined
def _step(rate: np.float32, weights: Weights, gradients: Gradients) -> None:
    for unit in range(WIDTH):
        own, squares = gradients.recurrent[unit], gradients.recurrent_squares[unit]
        for k in range(N_GATES):
            squares[k] += np.float32(0.01) * (own[k] * own[k] + np.float32(1e-6) - squares[k])
            weights.recurrent[unit, k] += rate * _RECURRENT_RATE * own[k] / np.sqrt(squares[k])
            own[k] = 0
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
