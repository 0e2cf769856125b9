"""Records testdata/ with TensorFlow 2 and NumPy, so that the readers are judged on their real files."""

import os
import pathlib
import shutil

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1


def record_checkpoints():
    """The same variables in both formats, over two shards; `parts` is split along its last axis."""
    with tf1.Graph().as_default():
        with tf1.device("/cpu:0"):
            parts = tf1.get_variable("parts", [2, 150], partitioner=tf1.fixed_size_partitioner(2, axis=1))
        with tf1.device("/cpu:1"):
            step = tf1.Variable(7, dtype=tf.int64, name="counter")
            words = tf1.Variable(["", "seven"], name="words")
        variables = {"parts": parts, "step": step, "words": words}
        with tf1.Session(config=tf1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(tf1.global_variables_initializer())
            for part, values in zip(parts, np.hsplit(np.arange(300).reshape(2, 150), 2)):
                part.load(values, session)
            for version in (1, 2):
                os.mkdir(f"v{version}")
                saver = tf1.train.Saver(variables, sharded=True, write_version=version)
                saver.save(session, f"v{version}/model.ckpt", write_meta_graph=version == 2, write_state=False)


def record_saved_model():
    """Both variables have one name, so only the saver tells them apart."""
    module = tf.Module()
    module.gain = tf.Variable([2.0, 3.0], name="v")
    module.offset = tf.Variable([5.0, 7.0], name="v")
    serve = tf.function(lambda x: {"y": x * module.gain + module.offset}, input_signature=[tf.TensorSpec([None, 2])])
    tf.saved_model.save(module, "saved_model", signatures=serve)
    os.remove("saved_model/fingerprint.pb")


def record_arrays():
    counts = np.arange(24).reshape(4, 2, 3)
    arrays = {code: counts.astype(code) for code in ("u1", "i2", ">i4", "i8", "f2", "f4", ">f8")}
    np.savez_compressed("arrays.npz", fortran=np.asfortranarray(counts), **arrays)
    np.save("words.npy", np.array(["a", "größe€"]))


def record_media():
    pixels = np.uint8(np.arange(4 * 6 * 3).reshape(4, 6, 3) * 3)
    tf.io.write_file("pictures/a_rgb.png", tf.io.encode_png(pixels))
    tf.io.write_file("pictures/b_rgba.PNG", tf.io.encode_png(np.dstack([pixels, np.full((4, 6), 9, np.uint8)])))
    tf.io.write_file("pictures/more/grey.jpg", tf.io.encode_jpeg(np.full((8, 8, 1), 100, np.uint8), quality=100))
    resized = tf.image.resize(pixels, [6, 9]).numpy()
    np.save("preprocessed.npy", ((resized[None, 1:5, 2:6, ::-1] - [1, 2, 3]) * 0.5).astype(np.float32))
    tf.io.write_file("clip.wav", tf.audio.encode_wav([[0.5], [-0.25], [0.125]], 16000))


if __name__ == "__main__":
    folder = pathlib.Path(__file__).resolve().parent / "testdata"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    record_checkpoints()
    record_saved_model()
    record_arrays()
    record_media()
