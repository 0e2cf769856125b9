"""Loops and conditionals, for the targets that have none."""

from typing import Any

import tensorflow as tf

from golden.case import case, data, repeat, v1, weights


@case("simplify unroll_loops simplify")
def unroll_recurrent_layer() -> Any:
    """The sequence is read from one array and the states are written to another."""
    kernel = weights(2, 2)
    return tf.scan(lambda state, step: tf.tanh(tf.matmul(state, kernel) + step), data(3, None, 2))


@case("unroll_loops")
def unroll_nested_loops() -> Any:
    """The inner loop runs as often as the outer one has counted."""

    def outer(i: tf.Tensor, x: tf.Tensor) -> Any:
        return i + 1, repeat(i, tf.tanh, x) * 2

    return tf.while_loop(lambda i, _: i < 3, outer, (0, data(None, 2)))[1]


@case("unroll_loops")
def unroll_swapped_variables() -> Any:
    """Each variable takes the value that the other had in the iteration before."""
    start = (0, data(2), data(2, name="y"))
    return tf.while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, b, a * 2), start)[1:]


@case("unroll_loops")
def unroll_conditionals() -> Any:
    """A condition on the counter is decided, and one on the data selects."""
    flag = data(name="flag", dtype=tf.bool)

    def body(i: tf.Tensor, x: tf.Tensor) -> Any:
        return i + 1, v1.cond(i < 1, lambda: x * 2, lambda: v1.cond(flag, lambda: tf.tanh(x), lambda: -x))

    return tf.while_loop(lambda i, _: i < 2, body, (0, data(None, 2)))[1]


@case("unroll_loops")
def unroll_declines_unknown_length() -> Any:
    """The number of iterations is that of the rows."""
    x = data(None, 2)
    return repeat(tf.shape(x)[0], tf.tanh, x)


@case("unroll_loops")
def unroll_declines_guarded_gather() -> Any:
    """The conditional may be what keeps the index in range."""
    x = data(3, 2)
    return v1.cond(data(name="flag", dtype=tf.bool), lambda: tf.gather(x, 1), lambda: x[0])
