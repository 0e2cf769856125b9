"""Runs a GraphDef sample by sample in this Python's TensorFlow: GRAPH INPUT SAMPLES.npy RESULTS.npz OUTPUT..."""

import pathlib
import sys

import numpy as np
import tensorflow as tf


def run_graph(path, input_name, samples, output_names):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(pathlib.Path(path).read_bytes()), name="")
        fetches = [name + ":0" for name in output_names]
        results = [session.run(fetches, {input_name + ":0": sample[None]}) for sample in samples]
    return [np.concatenate(column) for column in zip(*results)]


if __name__ == "__main__":
    graph, fed, samples_path, results_path, *fetched = sys.argv[1:]
    np.savez(results_path, *run_graph(graph, fed, np.load(samples_path), fetched))
