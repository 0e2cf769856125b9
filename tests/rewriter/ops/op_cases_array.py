"""Cases for record_op_cases.py: ops that move elements, and arithmetic on shapes."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops


def any_data(c, shape):
    """Of each element size."""
    return c.ints(shape, 0, 99, c.pick(np.float32, np.float32, np.int32, np.uint8, np.int64, np.float16))


def add_sources(c):
    x = c.reals()
    c.exact([tf.fill(tf.shape(x), c.reals([])), ops.ZerosLike(x=x), ops.OnesLike(x=x)])
    c.exact([tf.range(c.int(-3, 3), 9, c.int(1, 4)), tf.range(7, c.int(-4, 4), -2), tf.range(0, 0)])
    c.close([tf.range(0.5, 1.5, c.pick(0.1, 0.3)), ops.LinSpace(start=-1.0, stop=2.0, num=c.size())])
    c.exact([tf.identity(x), tf.stop_gradient(x), tf.identity_n([x, c.ints()]), tf.ensure_shape(x, x.shape)])
    c.exact([tf.debugging.check_numerics(x, ""), tf.compat.v1.placeholder_with_default(x, None)])
    c.exact([ops.Empty(shape=[2], dtype=tf.float32, init=True), ops.Snapshot(input=x)])


def add_reshaping(c):
    shape = c.shape(c.int(2, 4))
    rank = len(shape)
    x = any_data(c, shape)
    size = ops.Shape(input=x)
    c.exact([size, ops.Size(input=x), ops.Rank(input=x), ops.ShapeN(input=[x, x], out_type=tf.int64)])
    c.exact([tf.reshape(x, [-1, shape[0]]), tf.reshape(x, [size[0], -1]), tf.reshape(c.reals([0, 4]), [-1, 2])])
    c.exact(tf.reshape(x, tf.concat([size[:-2], [tf.reduce_prod(size[-2:])]], 0)))
    c.exact([size * 2 - 1, size[::-1], tf.gather(size, [1, 0]), tf.unstack(size), tf.where(size > 1, size, -size)])
    axis = c.int(-rank - 1, rank)
    wider = tf.expand_dims(x, axis)
    c.exact([wider, tf.squeeze(wider), tf.squeeze(wider, [axis])])
    order = c.rng.permutation(rank).astype(np.int32)
    c.exact([tf.transpose(x, order), tf.math.invert_permutation(order)])
    c.exact(tf.tile(x, [c.int(1, 2) for _ in shape]))
    narrow = [c.pick(1, size) for size in shape[1:]]
    c.exact([tf.broadcast_to(any_data(c, narrow), shape), tf.broadcast_dynamic_shape(narrow, size)])
    words = c.data([[b"a", b"bc"], [b"", b"def"]], object)
    c.exact([tf.transpose(words), tf.concat([words, words], 1), tf.gather(words, [1])])


def random_index(c, size):
    def bound():
        return c.pick(None, c.int(-size - 1, size + 1))

    return c.pick(
        c.int(-size, size - 1), slice(bound(), bound()), slice(bound(), bound(), c.pick(2, -1, -2)), slice(None)
    )


def add_slicing(c):
    shape = [c.size(2) for _ in range(3)]
    x = any_data(c, shape)
    begin = [c.int(0, size - 1) for size in shape]
    c.exact(tf.slice(x, begin, [c.pick(-1, c.int(1, size - first)) for size, first in zip(shape, begin)]))
    for _ in range(2):
        i, j, k = (random_index(c, size) for size in shape)
        c.exact([x[i, j, k], x[i], x[..., k], x[i, None, ..., k, None], x[None, i, j]])
    c.exact(ops.TensorStridedSliceUpdate(input=x, begin=[1], end=[2], strides=[1], value=x[:1]))
    c.exact([tf.reverse(x, [0, -1]), tf.roll(c.reals(shape), [c.int(-5, 5), 1], [0, -1])])
    c.exact(tf.reverse_sequence(x, c.ints(shape[2:], 0, shape[0]), seq_axis=0, batch_axis=2))
    c.exact(tf.linalg.band_part(x, c.int(-1, 2), c.int(-1, 2)))
    c.exact([tf.linalg.diag(c.reals(), padding_value=3), ops.MatrixDiag(diagonal=c.reals())])
    c.exact(tf.eye(c.ints([], 1, 3), 3))


def add_joining(c):
    shape = c.shape()
    axis = c.int(-len(shape), len(shape) - 1)
    sizes = [c.size(), c.size(0), c.size()]
    parts = []
    for size in sizes:
        shape[axis] = size
        parts.append(c.reals(shape))
    whole = tf.concat(parts, axis)
    c.exact([whole, ops.Concat(concat_dim=axis % len(shape), values=parts), tf.split(whole, [-1] + sizes[1:], axis)])
    c.exact([tf.split(tf.concat([parts[0]] * 2, axis), 2, axis), tf.unstack(parts[0], axis=axis)])
    c.exact(tf.stack([parts[-1], c.reals(shape)], axis))


def add_padding(c):
    shape = [c.size(2) for _ in range(c.int(1, 3))]
    x = any_data(c, shape)
    amounts = [[c.int(0, 1), c.int(0, size - 1)] for size in shape]
    c.exact([tf.pad(x, amounts), tf.pad(x, amounts, constant_values=7)])
    c.exact([tf.pad(x, amounts, "REFLECT"), tf.pad(x, amounts, "SYMMETRIC")])
    shape = [c.int(1, 2), c.size(), c.size(), 2]
    block = [c.int(1, 3) for _ in range(c.int(1, 2))]
    amounts = [[1, -(size + 1) % side] for size, side in zip(shape[1:], block)]
    spread = tf.space_to_batch(c.reals(shape), block, amounts)
    c.exact([spread, tf.batch_to_space(spread, block, amounts)])
    amounts = [[size % 2, 0] for size in shape[1:3]]
    spread = ops.SpaceToBatch(input=c.reals(shape), paddings=amounts, block_size=2)
    c.exact([spread, ops.BatchToSpace(input=spread, crops=amounts, block_size=2)])
    deep = c.reals([1, c.size(), c.size(), 4 * c.int(1, 2)])
    wide = tf.nn.depth_to_space(deep, 2)
    c.exact([wide, tf.nn.space_to_depth(wide, 2)])
    deep, wide = (tf.transpose(image, [0, 3, 1, 2]) for image in (deep, wide))
    c.exact([tf.nn.depth_to_space(deep, 2, "NCHW"), tf.nn.space_to_depth(wide, 2, "NCHW")], oracle=[wide, deep])


def add_gathering(c):
    shape = [c.size(2) for _ in range(3)]
    x = c.reals(shape)
    axis = c.int(0, 2)
    c.exact(ops.Gather(params=x, indices=c.ints([2], 0, shape[0] - 1, np.int64)))
    c.exact(tf.gather(x, c.ints(c.shape(c.int(0, 2)), 0, shape[axis] - 1), axis=axis - c.pick(0, 3)))
    shared = c.int(0, axis)
    c.exact(ops.GatherV2(params=x, indices=c.ints(shape[:shared] + [2], 0, 1), axis=axis, batch_dims=shared))
    depth = c.int(1, 3)
    tuples = c.ints([3, depth], 0, 1)
    updates = c.reals([3] + shape[depth:])
    c.close(
        [tf.gather_nd(x, tuples), tf.scatter_nd(tuples, updates, shape), tf.tensor_scatter_nd_add(x, tuples, updates)]
    )
    c.exact(tf.tensor_scatter_nd_update(x, [[1]], x[:1]))
    c.exact(
        ops.SparseToDense(
            sparse_indices=[[0, 1], [1, 0]], output_shape=[2, 3], sparse_values=c.reals([2]), default_value=9.0
        )
    )
    c.close(tf.math.unsorted_segment_sum(x, c.ints(shape[:1], -1, 2), 3))
    c.exact(tf.one_hot(c.ints(shape[:2], -1, 3), 3, 5.0, -1.0, axis=c.int(-1, 2)))
    c.exact([tf.where(c.bools()), tf.boolean_mask(x, c.bools(shape[:1]))])
    c.exact(tf.dynamic_stitch([[0, 2], 1], [c.reals([2, 2]), c.reals([2])]))
    c.exact(tf.dynamic_partition(x, c.ints(shape[:1], 0, 1), 2))
    c.exact([tf.unique(c.ints([8], 0, 4)), ops.ListDiff(x=c.ints([6], 0, 5), y=c.ints([2], 0, 5))])
