"""Kernels of a gated recurrent unit (Cho et al., 2014) that reads a text word by word.

A word is a few inputs, whose vectors are added straight to the gates, so there is no input layer to
multiply by. The scores are linear in a text's summaries: the last state, each unit's greatest value
(max pooling), and a constant 1. A variable named `of_x` holds the gradient with respect to x.
"""

from typing import NamedTuple, Protocol

import numpy as np

from dcq.compiled import inlined, kernel_with_loose_sums, simd, wide
from dcq.compiled.ragged import Ragged

WIDTH = wide.LANES
_RESET, _NEW, N_GATES = WIDTH, 2 * WIDTH, 3 * WIDTH  # The update gates come first.
N_SUMMARIES = 2 * WIDTH + 1
MAX_WORDS = 256
_ROWS_PER_STEP = 32
_INPUT_RATES = np.array([0.8, 0.4, 0.4], np.float32)  # For a word, its bigram and its style.
_RECURRENT_RATE, _OUTPUT_RATE = np.float32(0.004), np.float32(0.002)
_ONE = np.float32(1)


class _Layer(Protocol):
    """A value for each unit, in one of the vectors of `wide`. It exists only inside kernels."""

    def __add__(self, other: _Layer, /) -> _Layer: ...
    def __mul__(self, other: _Layer, /) -> _Layer: ...
    def __truediv__(self, other: _Layer, /) -> _Layer: ...
    def __sub__(self, other: _Layer | float, /) -> _Layer: ...
    def __rsub__(self, other: float, /) -> _Layer: ...
    def __rmul__(self, other: float, /) -> _Layer: ...


type _Gates = tuple[_Layer, _Layer, _Layer]  # The update gate, the reset gate and the new state.


class Weights(NamedTuple):
    words: np.ndarray  # Inputs x gates.
    recurrent: np.ndarray  # Units x gates.
    output: np.ndarray  # Outputs x summaries.


class Sequences(NamedTuple):
    texts: Ragged  # Each value is a row of inputs. After the first, 0 stands for none.
    outputs: Ragged  # The outputs that are positive for each text.
    weights: np.ndarray
    rates: np.ndarray  # The learning rate at each text.


class Trace(NamedTuple):
    """What the forward pass saves for the backward pass. The first three have a row per word."""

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
    """Gradients of the log-likelihood. The squares set step sizes, as in AdaGrad and RMSProp."""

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
def _clip(x: _Layer, limit: float) -> _Layer:
    x = wide.if_greater(limit, x, x, limit)
    return wide.if_greater(x, -limit, x, -limit)


@inlined
def _tanh(x: _Layer) -> _Layer:
    """Approximate tanh to within 0.025, by a rational function."""
    x = _clip(x, 3.0)
    return x * wide.multiply_add(x, x, 27) / wide.multiply_add(x * x, 9, 27)


@inlined
def _load_gates(table: np.ndarray, row: int) -> _Gates:
    at = row * N_GATES
    return wide.load(table, at), wide.load(table, at + _RESET), wide.load(table, at + _NEW)


@inlined
def _store_gates(table: np.ndarray, row: int, gates: _Gates) -> None:
    wide.store(table, row * N_GATES, gates[0])
    wide.store(table, row * N_GATES + _RESET, gates[1])
    wide.store(table, row * N_GATES + _NEW, gates[2])


@inlined
def _add_scaled(sums: _Gates, factor: np.float32, gates: _Gates) -> _Gates:
    return (
        wide.multiply_add(factor, gates[0], sums[0]),
        wide.multiply_add(factor, gates[1], sums[1]),
        wide.multiply_add(factor, gates[2], sums[2]),
    )


@inlined
def _forward(words: np.ndarray, weights: Weights, trace: Trace, scores: np.ndarray) -> None:
    """Read one text, and fill `scores` and `trace`."""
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
        inputs = _load_gates(weights.words, np.int64(words[at, 0]))
        for other in words[at, 1:]:
            if other:
                inputs = _add_scaled(inputs, _ONE, _load_gates(weights.words, np.int64(other)))
        reset = wide.multiply_add(_tanh(inputs[1] + recalled[1]), 0.5, 0.5)
        update = wide.multiply_add(_tanh(inputs[0] + recalled[0]), 0.5, 0.5)
        new = _tanh(wide.multiply_add(reset, recalled[2], inputs[2]))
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
def _backward(
    words: np.ndarray, rate: np.float32, weights: Weights, trace: Trace, gradients: Gradients
) -> None:
    """Backpropagate through one text: move its inputs' vectors, and sum the recurrent gradient."""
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
    inputs: np.ndarray, of_gates: _Gates, rate: np.float32, weights: Weights, gradients: Gradients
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
def _through_gates(of_gates: np.ndarray, by_gate: np.ndarray) -> _Layer:
    """Carry the gates' gradients back to the previous state.

    It keeps three running sums, as each addition to one sum must wait for the one before.
    """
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
    """Apply and clear the summed gradients: by RMSProp for the recurrent weights, else by SGD."""
    for unit in range(WIDTH):
        gradient, squares = gradients.recurrent[unit], gradients.recurrent_squares[unit]
        for k in range(N_GATES):
            squares[k] += np.float32(0.01) * (
                gradient[k] * gradient[k] + np.float32(1e-6) - squares[k]
            )
            weights.recurrent[unit, k] += rate * _RECURRENT_RATE * gradient[k] / np.sqrt(squares[k])
            gradient[k] = 0
    _transpose(weights, gradients)
    for output in range(len(weights.output)):
        for k in range(N_SUMMARIES):
            weights.output[output, k] += rate * _OUTPUT_RATE * gradients.output[output, k]
            gradients.output[output, k] = 0


@kernel_with_loose_sums
def score(texts: Ragged, weights: Weights, trace: Trace, out: np.ndarray) -> None:
    for row in range(len(out)):
        _forward(
            texts.values[texts.offsets[row] : texts.offsets[row + 1]], weights, trace, out[row]
        )


@kernel_with_loose_sums
def learn(
    examples: Sequences, weights: Weights, trace: Trace, gradients: Gradients, errors: np.ndarray
) -> None:
    """Make one pass of stochastic gradient descent, with a logistic loss for each output."""
    texts, outputs, row_weights, rates = examples
    _transpose(weights, gradients)
    for row in range(len(rates)):
        words = texts.values[texts.offsets[row] : texts.offsets[row + 1]]
        _forward(words, weights, trace, errors)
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
        _backward(words, rates[row], weights, trace, gradients)
        if (row + 1) % _ROWS_PER_STEP == 0:
            _step(rates[row], weights, gradients)
