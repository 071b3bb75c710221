"""Private TensorFlow and Keras names stand in a few modules alone, and still exist."""

import ast
import functools
import inspect
import pickle
from pathlib import Path
from types import SimpleNamespace

import keras
import pytest
import tensorflow as tf

import tf_entropy as te

PACKAGE = Path(te.__file__).parent
TREES = {
    str(path.relative_to(PACKAGE)): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
}
PRIVATE_MODULES = ("tensorflow.python", "keras.src")
HOMES = {"_base/_private.py", "layers/_keras.py", "layers/_keras_state.py"}
NAMED_TUPLE_API = {"_asdict", "_fields", "_make", "_replace"}


@functools.cache
def owners():
    """An instance or a class of each kind that our code derives from or reaches into."""
    convolution = keras.layers.Conv2D(1, 1)
    convolution.build((1, 1, 1, 1))
    return {
        "Conv2D": convolution,
        "CompositeTensor": tf.__internal__.CompositeTensor,
        "ConcreteFunction": tf.function(lambda: 0, autograph=False).get_concrete_function(),
        "Dataset": SimpleNamespace(_inputs=tf.data.Dataset._inputs),  # We reach no further.
        "ExtensionType": tf.experimental.ExtensionType,
        "FuncGraph": tf.__internal__.FuncGraph("graph"),
        "Functional": keras.Model(inputs := keras.Input([1]), keras.layers.ReLU()(inputs)),
        "Layer": keras.layers.Layer(),
        "Trackable": tf.__internal__.tracking.Trackable,
        "TypeSpec": tf.TypeSpec,
        "Variable": keras.Variable([0.0]),
        "tf": tf,
    }


# Each private attribute that those modules use or override, and the parameters relied on.
RELIED_ON = {
    "CompositeTensor._type_spec": None,
    "ConcreteFunction._call_flat": ["tensor_inputs", "captured_inputs"],
    "Conv2D._kernel": None,
    "Dataset._inputs": [],
    "FuncGraph.function_captures._create_placeholder_helper": ["graph", "tensor", "name"],
    "Functional._nodes_by_depth": None,
    "Layer._allow_non_tensor_positional_args": None,
    "Layer._flatten_layers": [],
    "Layer._maybe_build": ["call_spec"],
    "Layer._non_trainable_variables": None,
    "Layer._obj_type": [],
    "Layer._post_build": [],
    "Layer._trackable_children": [],
    "Layer._tracker.locked": None,
    "Layer._tracker.track": ["attr"],
    "Layer._tracker.unlock": [],
    "Layer._trainable_variables": None,
    "Trackable._add_trackable_child": ["name", "value"],
    "Trackable._deserialize_from_proto": ["proto"],
    "Trackable._restore_from_tensors": ["restored_tensors"],
    "Trackable._serialize_to_proto": [],
    "Trackable._trackable_children": ["save_type"],
    "Trackable._maybe_initialize_trackable": [],
    "Trackable._track_trackable": ["trackable", "name", "overwrite"],
    "TypeSpec._component_specs": None,
    "TypeSpec._deserialize": ["serialization"],
    "TypeSpec._from_components": ["components"],
    "TypeSpec._serialize": [],
    "TypeSpec._to_components": ["value"],
    "Variable._initialize": ["value"],
    "Variable._shape": None,
    "Variable._value": None,
    "tf.__internal__.EagerTensor": None,
    "tf.__internal__.get_enclosing_xla_context": [],
    "tf.__internal__.saved_model.load.VersionedTypeRegistration": ["object_factory", "setter"],
    "tf.__internal__.saved_model.load.register_revived_type": ["identifier", "versions"],
}


def is_private(name):
    return name == "__internal__" or (name.startswith("_") and not name.endswith("__"))


def attributes(tree):
    """The attribute names that a module reads, and those that it defines or assigns."""
    read, defined = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            (read if isinstance(node.ctx, ast.Load) else defined).add(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            read.add(str(getattr(node.args[1], "value", "")))
        elif isinstance(node, ast.ClassDef):
            for member in node.body:
                targets = getattr(member, "targets", [getattr(member, "target", member)])
                defined |= {getattr(each, "id", getattr(each, "name", "")) for each in targets}
    return read, defined


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


@functools.cache
def our_own_attributes():
    theirs = {name for owner in owners().values() for name in dir(owner)}
    return {name for tree in TREES.values() for name in attributes(tree)[1]} - theirs


def foreign_attributes(tree):
    used = filter(is_private, set.union(*attributes(tree)))
    return set(used) - our_own_attributes() - NAMED_TUPLE_API


def private_uses(tree):
    return foreign_attributes(tree) | {x for x in imports(tree) if x.startswith(PRIVATE_MODULES)}


@pytest.mark.parametrize("path", RELIED_ON)
def test_each_private_name_still_exists(path):
    advice = f"in TensorFlow {tf.__version__} and Keras {keras.__version__}; update {sorted(HOMES)}"
    first, *rest = path.split(".")
    found = owners()[first]
    for name in rest:
        assert hasattr(found, name), f"{path} is gone {advice}"
        found = getattr(found, name)
    if RELIED_ON[path] is not None:
        lost = set(RELIED_ON[path]) - set(inspect.signature(found).parameters)
        assert not lost, f"{path} no longer takes {lost} {advice}"


def test_every_private_name_in_use_is_checked_above():
    checked = {name for path in RELIED_ON for name in path.split(".") if is_private(name)}
    assert set().union(*(foreign_attributes(TREES[name]) for name in HOMES)) == checked


def test_no_other_module_uses_one():
    found = {name: private_uses(tree) for name, tree in TREES.items() if name not in HOMES}
    assert not {name: uses for name, uses in found.items() if uses}, f"move these to {HOMES}"


@pytest.mark.parametrize(
    "source",
    [
        "from keras.src import backend",
        "from tensorflow import python",
        "tf.__internal__.EagerTensor",
        "tensor._numpy()",
        "getattr(layer, '_kernel')",
        "self._allow_non_tensor_positional_args = True",
        "class Ours(keras.Layer):\n def _trackable_children(self): pass",
    ],
)
def test_the_search_finds_each_kind_of_use(source):
    assert private_uses(ast.parse(source))


def test_quant_imports_only_the_bases_of_layers():
    bases = ("tf_entropy.layers._keras", "tf_entropy.layers._layer.")
    for name, tree in TREES.items():
        if name.startswith("quant"):
            used = [x for x in imports(tree) if x.startswith("tf_entropy.layers")]
            assert all(x.startswith(bases) for x in used), name


def test_keras_shows_only_in_the_features_made_for_it():
    allowed = ("layers/", "quant/", "compat/", "_portable/")
    allowed += ("_base/_needs_keras.py", "_base/_bounds.py")
    found = [
        name for name, tree in TREES.items() if any("keras" in x.split(".") for x in imports(tree))
    ]
    assert "layers/_gdn.py" in found
    assert not [name for name in found if not name.startswith(allowed)]


def test_the_spec_of_tables_pickles():
    spec = tf.type_spec_from_value(te.Tables.gaussian([1.0]))
    assert pickle.loads(pickle.dumps(spec)) == spec
