"""Cases for record_op_cases.py: conditionals, loops and the containers that loops fill."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops
tf1 = tf.compat.v1


def add_conditionals(c):
    x = c.reals([2, 3])
    for value in [False, True]:
        outer, inner = c.data(value), c.bools([])
        c.exact(tf1.cond(outer, lambda: tf.constant(1), lambda: tf.constant(2)))
        c.exact(tf1.cond(outer, lambda flag=inner: tf1.cond(flag, lambda: x + 1, lambda: -x), lambda: x[:1]))
    with tf.control_dependencies([ops.Assert(condition=c.data(True), data=[x])]):
        c.exact(tf.identity(x))


def add_loops(c):
    x, weights = c.reals([2, 2]), c.reals([2, 2], -1, 1)
    for count in [0, c.size(2)]:
        limit = c.data(count, np.int32)
        c.close(tf1.while_loop(lambda i, _, n=limit: i < n, lambda i, y: (i + 1, tf.tanh(y @ weights)), (0, x)))
    growing = (tf.TensorShape([]), tf.TensorShape([None, 2]))
    c.exact(tf1.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, tf.concat([y, x], 0)), (0, x), growing))
    c.exact(tf1.while_loop(lambda i, *_: i < limit, lambda i, a, b: (i + 1, b, 7), (0, 1, 2)))

    def triangle(i, total):
        _, total = tf1.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y + x), (0, total))
        return i + 1, tf1.cond(i > 1, lambda: total * 0.5, lambda: total)

    def nested():
        return tf1.while_loop(lambda i, _: i < limit, triangle, (0, x))[1]

    c.close([tf1.cond(c.data(taken), nested, lambda: x) for taken in (False, True)])


def add_tensor_arrays(c):
    steps = c.size(2)
    x = c.reals([steps, 2, c.size()])
    c.close([tf1.map_fn(tf.nn.softmax, x), tf1.scan(lambda total, row: total * 0.5 + row, x)])
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False).write(0, x).write(1, x[1:])
    c.exact([array.concat(), array.size()])
    c.exact(tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, steps - 1]).read(1))
    c.exact(tf.TensorArray(tf.float32, 3, element_shape=[2]).write(1, c.reals([2])).gather([1, 0]))


def add_tensor_lists(c):
    x = c.reals([3, c.size()])
    typed = {"element_dtype": tf.float32}
    unshaped = {"element_shape": -1, **typed}
    rows = ops.TensorListFromTensor(tensor=x, element_shape=[-1])

    def double_row(i, done):
        row = ops.TensorListGetItem(input_handle=rows, index=i, **unshaped)
        return i + 1, ops.TensorListSetItem(input_handle=done, index=i, item=2 * row)

    _, doubled = tf1.while_loop(lambda i, _: i < 2, double_row, (0, ops.TensorListReserve(num_elements=3, **unshaped)))
    pushed = ops.TensorListPushBack(input_handle=ops.EmptyTensorList(max_num_elements=-1, **unshaped), tensor=x)
    shorter, last = ops.TensorListPopBack(input_handle=rows, **unshaped)
    lists = [
        doubled,
        pushed,
        shorter,
        ops.TensorListResize(input_handle=rows, size=4),
        ops.TensorListScatter(tensor=x, indices=[2, 0, 1], element_shape=-1),
        ops.TensorListScatterV2(tensor=x, indices=[3, 0, 1], element_shape=-1, num_elements=5),
        ops.TensorListScatterIntoExistingList(input_handle=rows, tensor=x[:1], indices=[2]),
    ]
    c.exact([last, [ops.TensorListStack(input_handle=handle, **unshaped) for handle in lists]])
    c.exact(
        [
            ops.TensorListLength(input_handle=rows),
            tf.reshape(ops.TensorListElementShape(input_handle=rows, shape_type=tf.int32), [1]),
        ]
    )
    c.exact(ops.TensorListGather(input_handle=rows, indices=[2, 2, 0], **unshaped))
    runs = ops.TensorListSplit(tensor=x, element_shape=-1, lengths=[2, 1])
    c.exact(ops.TensorListConcat(input_handle=runs, **typed))
    c.exact(ops.TensorListConcatV2(input_handle=runs, leading_dims=np.zeros(0, np.int64), **unshaped))
