"""Cases for record_op_cases.py: elementwise functions, reductions and matrix products."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops


def broadcast_pair(c):
    shape = c.shape()
    other = [c.pick(1, size) for size in shape][c.int(0, len(shape)) :]
    return c.pick((shape, other), (other, shape), ([c.pick(1, size) for size in shape], other))


def add_unary(c):
    x = c.reals(low=-8, high=8, dtype=c.pick(np.float32, np.float32, np.float64))
    for name in ["Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign"]:
        c.close(getattr(ops, name)(features=x))
    smooth = ["Sigmoid", "Tanh", "Square", "Exp", "Expm1", "Erf", "Erfc", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh"]
    for name in [*smooth, "Abs", "Neg", "Sign", "Floor", "Ceil"]:
        c.close(getattr(ops, name)(x=x))
    c.close(ops.LeakyRelu(features=x, alpha=c.pick(0.2, 1.5)))
    fraction = c.reals(low=0.05, high=0.95)
    for name in ["Sqrt", "Rsqrt", "Reciprocal", "Inv", "Log", "Log1p", "Tan", "Asin", "Acos", "Atanh"]:
        c.close(getattr(ops, name)(x=fraction))
    c.close(ops.Acosh(x=c.reals(low=1.1, high=9)))
    ties = c.data([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 8388607.5, 3e9, np.inf, np.nan], np.float32)
    c.exact([getattr(ops, name)(x=ties) for name in ["Rint", "Round", "IsNan", "IsInf", "IsFinite"]])
    whole = c.ints(dtype=c.pick(np.int32, np.int64))
    c.exact([tf.abs(whole), -whole, tf.sign(whole), tf.square(whole), tf.nn.relu(whole), ~c.bools()])


def add_casts(c):
    x = c.reals([5], 0, 100)
    for dtype in [tf.int32, tf.uint8, tf.int64, tf.bool, tf.half, tf.bfloat16, tf.double]:
        c.exact(tf.cast(tf.cast(x, dtype), tf.float32))
    c.exact([tf.cast(c.reals(), tf.int32), tf.cast(c.ints([4], -999, 999), tf.int8)])
    c.exact([tf.bitcast(x, tf.int32), tf.bitcast(x, tf.uint8), tf.bitcast(c.ints([3, 2]), tf.int64)])
    half = c.reals([4], dtype=np.float16)
    c.close([half * half + half, tf.sigmoid(half)], 2e-3)


def add_binary(c):
    both = "Add AddV2 Sub Mul Maximum Minimum SquaredDifference Div FloorDiv FloorMod TruncateDiv TruncateMod Mod"
    for name in (both + " RealDiv DivNoNan MulNoNan Pow Xlogy Atan2").split():
        a, b = broadcast_pair(c)
        c.close(getattr(ops, name)(x=c.reals(a, 0.1 if name == "Pow" else -2), y=c.reals(b, 0.5)))
    for name in (both + " Equal NotEqual Less LessEqual Greater GreaterEqual BitwiseAnd BitwiseOr BitwiseXor").split():
        a, b = broadcast_pair(c)
        dtype = c.pick(np.int32, np.int64)
        c.exact(getattr(ops, name)(x=c.ints(a, -5, 5, dtype), y=c.data(c.rng.choice([-3, -1, 2, 4], b), dtype)))
    a, b = broadcast_pair(c)
    c.exact([c.bools(a) & c.bools(b), c.bools(a) | c.bools(b), c.reals(a) < c.reals(b)])
    c.exact([c.ints(a) ** c.ints(b, 0, 4), c.ints(a, 0, 255, np.uint8) * c.ints(b, 0, 255, np.uint8)])
    c.exact(tf.math.divide_no_nan(c.reals([2]), c.data([0, 2], np.float32)))
    c.close(tf.add_n([c.reals(a) for _ in range(3)]))
    c.exact(ops.ClipByValue(t=c.reals(), clip_value_min=-0.5, clip_value_max=1.0))
    shape = c.shape(c.int(3, 4))
    c.exact(tf.nn.bias_add(c.reals(shape), c.reals(shape[-1:])))
    c.exact(tf.nn.bias_add(c.ints(shape), c.ints(shape[1:2]), "NCHW"))
    for condition in [[], shape[:1], shape]:
        c.exact(ops.Select(condition=c.bools(condition), x=c.reals(shape), y=c.reals(shape)))
    c.exact(tf.where(c.bools(a), c.reals(b), c.reals([])))


def add_reductions(c):
    shape = c.shape(c.int(1, 4))
    rank = len(shape)
    x, whole, mask = c.reals(shape), c.ints(shape, -3, 3), c.bools(shape)

    def over_axes(name, source):
        axes = [axis - c.pick(0, rank) for axis in range(rank) if c.flag()]
        return getattr(ops, name)(input=source, axis=tf.constant(axes, tf.int32), keep_dims=c.flag())

    for name in ["Sum", "Mean", "Prod", "Max", "Min"]:
        c.close([over_axes(name, x), over_axes(name, whole)])
    c.close([over_axes("Any", mask), over_axes("All", mask), over_axes("EuclideanNorm", x), tf.nn.l2_loss(x)])
    c.exact([tf.reduce_max(c.reals([2, 0]), 1), tf.reduce_min(c.ints([0])), tf.reduce_sum(c.reals([0, 2]), 0)])
    axis = c.int(-rank, rank - 1)
    c.exact([tf.argmax(x, axis), tf.argmin(whole, axis, tf.int32)])
    c.close([tf.cumsum(x, axis, c.flag(), c.flag()), tf.math.cumprod(whole, axis, c.flag(), c.flag())])
    c.close([tf.nn.softmax(x * 50), tf.nn.log_softmax(x)])
    c.exact([tf.math.top_k(source, c.int(1, shape[-1])) for source in (x, whole)])
    c.exact([tf.searchsorted(tf.sort(c.ints([2, 5], 0, 4)), c.ints([2, 3], 0, 4), side) for side in ("left", "right")])
    c.close(ops.DenseBincount(input=c.ints([2, 4], 0, 3), size=3, weights=c.reals([2, 4])))
    c.exact(ops.DenseBincount(input=c.ints([6], 0, 3), size=4, weights=c.reals([0]), binary_output=c.flag()))
    c.exact(ops.Bucketize(input=whole, boundaries=[-1.0, 0.5, 2.0]))


def add_products(c):
    m, k, n = c.shape(3)
    for make in [c.reals, c.ints, lambda shape: c.reals(shape, dtype=np.float64)]:
        ta, tb = c.flag(), c.flag()
        c.close(tf.matmul(make([k, m] if ta else [m, k]), make([n, k] if tb else [k, n]), ta, tb))
    a, b = broadcast_pair(c)
    c.close(ops.BatchMatMul(x=c.reals(a + [k, m]), y=c.reals(a + [k, n]), adj_x=True))
    c.close(ops.BatchMatMulV2(x=c.reals(a + [m, k]), y=c.reals(b + [n, k]), adj_y=True))
    c.close(ops.BatchMatMulV3(x=c.reals(a + [m, k]), y=c.reals([k, n]), Tout=tf.float32))
    c.close(tf.tensordot(c.reals([2, m, k]), c.reals([k, n]), 1))
    c.exact(tf.matmul(c.reals([m, 0]), c.reals([0, n])))
    sizes = dict(zip("abcde", c.shape(5)))
    for equation in ["abc,cde->abde", "aecd,abcd->acbe", "ab,cd->da", "aab->ba", "ab->", "a,a->", "abb,bc->c"]:
        terms = equation.split("->")[0].split(",")
        c.close(
            ops.Einsum(inputs=[c.reals([sizes[label] for label in term]) for term in terms], equation=equation), 1e-4
        )
    c.close(ops.Einsum(inputs=[c.reals(a + [m, k]), c.reals(b + [k, n])], equation="...ab,...bc->a...c"))
