"""Runs the tests in tensorflow-compression's wheel on te.compat. `make test-tfc` sets it up.

Its arguments are the package's folder, and then any parts of the names of the tests to run.
"""

import importlib.util
import sys
import types
import unittest
from pathlib import Path

import tensorflow as tf
from absl import flags

import tf_entropy.compat as tfc

# By parts of the tests' names. Any other failure fails the run.
_PRIVATE = "reads a private attribute"
KNOWN_FAILURES = {
    "gradient_is_bounded_failcase": "demands a gradient that is not finite",
    "serialization_no_offset": _PRIVATE,
    "test_expected_grads_": _PRIVATE,
    "test_can_instantiate_n_dimensional": _PRIVATE,
    "UniversalIndexedEntropyModelTest.test_bitstring_length_matches_estimates": _PRIVATE,
    "test_laplace_tail_mass_works_in_tf_function": "demands equal bits from a graph and eager mode",
    "GDNTest.test_variables_are_not_enumerated": "builds with a gamma of the wrong shape",
    **{
        f"ConvolutionsTest.test_{name}": "demands an error for options that work here"
        for name in (
            *(f"{rank}d_{pad}_spatial" for rank in "123" for pad in ("valid", "same_zeros")),
            *(f"{rank}d_valid_channels" for rank in "12"),
        )
    },
}


def redirect_imports(folder):
    """Each of its modules becomes te.compat, so that none of its code but the tests can run."""
    for path in sorted(folder.glob("python/*/*.py")):
        parts = (folder.name, *path.relative_to(folder).with_suffix("").parts)
        for end in range(1, len(parts)):
            name = ".".join(parts[:end])
            package = sys.modules.setdefault(name, types.ModuleType(name))
        if not path.stem.endswith(("_test", "__")):
            sys.modules[".".join(parts)] = vars(package)[path.stem] = tfc


def tests_in(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for suite in unittest.defaultTestLoader.loadTestsFromModule(module):
        # TensorFlow's base class has a method of this name, which is no test.
        yield from (test for test in suite if not test.id().endswith(".test_session"))


def main(folder, *chosen):
    flags.FLAGS.mark_as_parsed()
    redirect_imports(Path(folder))
    paths = sorted(Path(folder).glob("python/*/*_test.py"))
    tests = [test for path in paths for test in tests_in(path)]
    tests = [test for test in tests if not chosen or any(part in test.id() for part in chosen)]
    passed, surprises = 0, 0
    for test in tests:
        tf.keras.backend.clear_session()  # Some look layers up by their default names.
        result = unittest.TestResult()
        test.run(result)
        problems = [trace for _, trace in result.errors + result.failures]
        cause = next((why for name, why in KNOWN_FAILURES.items() if name in test.id()), None)
        if problems or result.skipped:
            print(f"{test.id()}: {cause or ''.join(problems[:1]) or 'skipped'}", flush=True)
        passed += not (problems or result.skipped)
        surprises += bool(problems) and cause is None
    print(f"{passed} of {len(tests)} pass, and {surprises} fail for no known reason.")
    return surprises > 0 or not tests


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
