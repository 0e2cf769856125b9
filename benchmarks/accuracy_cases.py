"""Tasks from a folder of third-party models, which its cases.py describes."""

import functools
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tf_keras  # noqa: F401  (TensorFlow needs it to load a SavedModel that holds a Keras 2 optimizer.)
from accuracy_task import Samples, Task


def tasks(folder: Path, cache: Path, only: list[str]) -> Iterator[Task]:
    sys.path.insert(0, str(folder))
    cases = importlib.import_module("cases")
    for name, case in sorted(cases.CASES.items()):
        if only and name not in only:
            continue
        samples = Samples(cache / name)
        if not samples.test.exists():
            data = case.data()
            samples.save(data.calibration, data.test, data.labels)
        frozen = functools.cache(functools.partial(cases.float_graph, case, np.load(samples.calibration)[:1].copy()))
        yield Task(name, samples.folder, samples, case.model, case.input, case.outputs, frozen)
