"""Spells graphs in TensorFlow's text format."""

FLOAT = "type: DT_FLOAT"


def node(name, op, *inputs, keyword="node", **attrs):
    edges = "".join(f' input: "{source}"' for source in inputs)
    values = "".join(f' attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items())
    return f'{keyword} {{ name: "{name}" op: "{op}"{edges}{values} }}\n'


def shape(*dims):
    return "".join(f"dim {{ size: {size} }} " for size in dims)


def placeholder(*dims):
    return node("x", "Placeholder", dtype=FLOAT, shape=f"shape {{ {shape(*dims)} }}")


def const(name, dims, values, dtype="DT_FLOAT"):
    field = {"DT_FLOAT": "float_val", "DT_INT32": "int_val", "DT_BOOL": "bool_val", "DT_STRING": "string_val"}[dtype]
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {shape(*dims)} }} {field}: [{', '.join(map(str, values))}] }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def ints(name, *values):
    return const(name, [len(values)], values, "DT_INT32")


def call(name, callee, source, keyword="node"):
    types = f"list {{ {FLOAT} }}"
    return node(
        name, "PartitionedCall", source, keyword=keyword, Tin=types, Tout=types, f=f'func {{ name: "{callee}" }}'
    )


def function(name, *callees):
    """Passes its argument through each of the callees, and negates it."""
    body, tip = "", "a"
    for number, callee in enumerate(callees):
        body += call(f"c{number}", callee, tip, "node_def")
        tip = f"c{number}:output:0"
    body += node("n", "Neg", tip, keyword="node_def", T=FLOAT)
    signature = f'signature {{ name: "{name}" input_arg {{ name: "a" {FLOAT} }} output_arg {{ name: "r" {FLOAT} }} }}'
    return f'function {{ {signature} {body} ret {{ key: "r" value: "n:y:0" }} }}\n'


def nested_calls(depth, calls_per_level):
    functions = [function(f"f{level}", *[f"f{level + 1}"] * calls_per_level) for level in range(1, depth)]
    return placeholder(-1, 2) + call("y", "f1", "x") + f"library {{ {''.join(functions)} {function(f'f{depth}')} }}"


def doubling(steps):
    """Joins a constant with its negative over and over, so that folding would double it each time."""
    text = placeholder(-1, 1) + const("c0", [2], [1, 2]) + const("axis", [], [0], "DT_INT32")
    for step in range(steps):
        text += node(f"n{step}", "Neg", f"c{step}", T=FLOAT)
        text += node(f"c{step + 1}", "ConcatV2", f"c{step}", f"n{step}", "axis", T=FLOAT, N="i: 2")
    return text + node("top", "Max", f"c{steps}", "axis", T=FLOAT) + node("y", "Mul", "x", "top", T=FLOAT)
