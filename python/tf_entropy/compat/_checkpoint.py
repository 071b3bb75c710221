"""Fills a Keras 3 model from a checkpoint that Keras 2 and tensorflow-compression wrote.

A checkpoint stores a graph of objects, whose edges are named after the attributes that held them.
The same class has the same attributes under Keras 3, so graph and model are walked together.
"""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._private import checkpoint_objects
from tf_entropy.compat._distribution import Distribution
from tf_entropy.compat._layer_order import Ambiguous, Candidate, paired
from tf_entropy.compat._range_coded_model import RangeCodedModel
from tf_entropy.compat._range_tables import RangeTables
from tf_entropy.layers._keras import upstream_layers
from tf_entropy.layers._keras_state import KERAS_2, tf_keras

_VARIABLES = (keras.Variable, tf.Variable)
_TABLES = tuple(f"_{name}" for name in RangeTables._fields)
_RENAMED = {"depthwise_kernel": "kernel"}

# Edges that lead to no weight of a model, or only to second names for its weights.
_BOOKKEEPING = {"keras_api", "save_counter", "root", "signatures", "variables"}
_BOOKKEEPING |= {"trainable_variables", "non_trainable_variables"}


def load_checkpoint(model: Any, path: str | os.PathLike[str]) -> None:
    """Fills `model` with the weights that the same class saved under tensorflow-compression.

    Entropy models with `compression=True` get the saved tables, so that old strings decode. Make
    them before loading. Optimizers and metrics are left alone.

    Args:
        model: A built Keras 3 model or layer, or a `tf.Module`.
        path: A SavedModel folder, a checkpoint's prefix, or a folder of them, for its latest.

    Raises:
        ValueError: Names every weight, of either side, that has no match, layers that cannot be
            told apart, and learned priors whose tables were not saved. Nothing is changed then.
    """
    if KERAS_2 and isinstance(model, tf_keras.layers.Layer):
        raise TypeError("model is of Keras 2, which reads these itself: model.load_weights(path)")
    prefix = _prefix(os.fspath(path))
    try:
        saved = _Checkpoint(prefix)
    except (RuntimeError, IndexError, tf.errors.OpError) as error:
        raise ValueError(f"{path} cannot be read as a checkpoint: {error}") from error
    match = _Match(saved, model, 0)
    if not match.weights and not match.tables:
        # `tf.train.Checkpoint(model=model, optimizer=...)` puts the model one level down.
        inner = {name: _Match(saved, model, node) for name, node in saved.children(0).items()}
        fitting = [name for name, each in inner.items() if each.weights and not each.problems()]
        if len(fitting) > 1:
            raise ValueError(
                f"{path} holds several such models, {fitting}; "
                f"choose with load_checkpoint(tf.train.Checkpoint({fitting[0]}=model), path)"
            )
        candidates = [inner[name] for name in fitting] or [match, *inner.values()]
        match = max(candidates, key=lambda each: len(each.weights))
    if problems := match.problems():
        raise ValueError("\n  ".join([f"{path} does not fit the model:", *problems]))
    match.assign()
    if unused := [match.paths[node] for node in match.unused_tables()]:
        warnings.warn(
            f"{path} holds tables for {unused}, where the model has no entropy model with "
            "compression=True. To decode old strings, make those before loading: tables that are "
            "made again can differ.",
            stacklevel=2,
        )


def _prefix(path: str) -> str:
    candidates = [path, path.removesuffix(".index"), os.path.join(path, "variables", "variables")]
    if tf.io.gfile.isdir(path):
        candidates.append(os.path.join(path, "variables"))
        # The list of checkpoints may name where the folder was copied from, with either slash.
        if state := tf.train.get_checkpoint_state(path):
            latest = state.model_checkpoint_path
            candidates += [os.path.join(path, PureWindowsPath(latest).name), latest]
    for prefix in candidates:
        if tf.io.gfile.exists(f"{prefix}.index"):
            if not tf.io.gfile.glob(f"{prefix}.index"):
                raise ValueError(
                    f"TensorFlow takes the brackets in {path} for a pattern; rename it"
                )
            return prefix
    raise FileNotFoundError(
        f"{path} is no SavedModel folder, checkpoint prefix or folder of checkpoints. Under "
        "tensorflow-compression, write one with model.save_weights('name'), without '.h5'."
    )


class _Checkpoint:
    """The saved objects, by number. The root is 0."""

    def __init__(self, prefix: str) -> None:
        reader = tf.train.load_checkpoint(prefix)
        self.nodes = checkpoint_objects(reader)
        if self.nodes is None:
            raise ValueError(f"{prefix} holds only named variables, as TensorFlow 1 wrote them")
        # Read at once: damaged data must not leave a model half filled.
        self.values = {
            node: np.asarray(reader.get_tensor(attribute.checkpoint_key))
            for node in self.below(0)
            for attribute in self.nodes[node].attributes
            if attribute.name == "VARIABLE_VALUE"
        }
        self.hash_tables = {
            node
            for node in self.below(0)
            for attribute in self.nodes[node].attributes
            if reader.has_tensor(keys := f"{attribute.checkpoint_key}-keys")
            and reader.get_tensor(keys).size
        }

    def children(self, node: int) -> dict[str, int]:
        edges = {edge.local_name: edge.node_id for edge in self.nodes[node].children}
        is_optimizer = self.nodes[node].slot_variables or edges.keys() & {"_iterations", "iter"}
        return {} if is_optimizer else edges

    def tables(self, node: int) -> list[int]:
        """The variables of an entropy model's tables, if the object has them."""
        edges = self.children(node)
        return [edges[name] for name in _TABLES if name in edges] if "_cdf" in edges else []

    def below(self, root: int) -> dict[int, str]:
        """Every object under `root`, with its shortest path."""
        paths, queue = {root: ""}, [root]
        for node in queue:
            for name, child in self.children(node).items():
                if child not in paths and name not in _BOOKKEEPING:
                    paths[child] = f"{paths[node]}/{name}".lstrip("/")
                    queue.append(child)
        return paths

    def layers(self, node: int) -> list[Candidate]:
        """Those of a sequential or functional model that have weights."""
        edges, found = self.children(node), list[Candidate]()
        while (layer := edges.get(f"layer_with_weights-{len(found)}")) is not None:
            weights = self.below(layer).keys() & self.values.keys()
            names = [self.nodes[each].attributes[0].full_name for each in weights]
            scopes = {scope for name in names for scope in name.split("/")[:-1]}
            shapes = sorted(self.values[each].shape for each in weights)
            found.append(Candidate(layer, tuple(shapes), scopes))
        return found

    def metric_states(self) -> set[int]:
        """The variables of the metrics: those that Keras lists as such, and running means."""
        states: set[int] = set()
        for node in range(len(self.nodes)):
            edges = self.children(node)
            if {"total", "count"} <= edges.keys():
                states |= {edges["total"], edges["count"]}
            if "keras_api" in edges and (
                listed := self.children(edges["keras_api"]).get("metrics")
            ):
                states |= self.below(listed).keys()
        return states


class _Match:
    """Pairs the objects under `root` with those of a model."""

    def __init__(self, saved: _Checkpoint, model: Any, root: int) -> None:
        self.saved, self.paths = saved, saved.below(root)
        if isinstance(model, tf.train.Checkpoint):  # It chooses among the saved objects.
            self.paths = {n: p for n, p in self.paths.items() if p.partition("/")[0] in vars(model)}
        self.held = dict(_walk(model, "", set()))
        self.weights: dict[int, tuple[Any, int]] = {}
        self.tables: dict[int, tuple[RangeCodedModel, int]] = {}
        self.priors: dict[int, Distribution] = {}
        self.used: set[int] = set()
        self.conflicts: list[str] = []
        self._pair(model, root, set())

    def _pair(self, ours: Any, node: int, seen: set[tuple[int, int]]) -> None:
        if (id(ours), node) in seen:
            return
        seen.add((id(ours), node))
        if isinstance(ours, keras.Metric | keras.Optimizer):
            self.used |= self.saved.below(node).keys()
        elif isinstance(ours, _VARIABLES):
            if node in self.saved.values:
                _, first = self.weights.setdefault(_identity(ours), (ours, node))
                if first != node:
                    both = " and ".join(self.paths.get(each, "") for each in (first, node))
                    self.conflicts.append(f"the checkpoint's {both} are one weight in the model")
                self.used.add(node)
        else:
            if isinstance(ours, RangeCodedModel) and ours.compression and self.saved.tables(node):
                self.tables[id(ours)] = ours, node
            elif isinstance(ours, Distribution) and ours._learned():
                self.priors[node] = ours
            elif isinstance(ours, keras.Model):
                for layer, child in self._paired_layers(ours, node):
                    self._pair(layer, child, seen)
            for name, child in self.saved.children(node).items():
                if name not in _BOOKKEEPING and (member := _member(ours, name)) is not None:
                    self._pair(member, child, seen)

    def _paired_layers(self, model: keras.Model, node: int) -> list[tuple[keras.Layer, int]]:
        if not (saved := self.saved.layers(node)):
            return []
        ours = [each for each in map(_candidate, model.layers) if each.shapes]
        is_chain, before = isinstance(model, keras.Sequential), upstream_layers(model)
        try:
            return list(paired(ours, saved, lambda a, b: is_chain or a in before.get(b, ())))
        except Ambiguous as layers:
            self.conflicts.append(
                f"nothing in the checkpoint tells which of its layers are {layers}. Give them the "
                "names that they had when it was saved. If that does not help, make them "
                "attributes of a subclassed model, and save that under tensorflow-compression"
            )
            return []

    def problems(self) -> list[str]:
        if self.conflicts:
            return self.conflicts
        found: list[str] = []
        for path, each in self.held.items():
            if isinstance(each, _VARIABLES):
                found += self._weight_problems(path, each)
            elif isinstance(each, RangeCodedModel) and each.compression:
                found += self._table_problems(path, each)
        tables = {table for node in self.paths for table in self.saved.tables(node)}
        accounted = self.used | tables | self.saved.metric_states()
        extra = [
            p
            for node, p in self.paths.items()
            if node in self.saved.values and node not in accounted
        ]
        found += [f"the checkpoint's {path} has no place in the model" for path in extra]
        found += [
            f"the checkpoint's {self.paths[node]} is a hash table, which is not read"
            for node in self.saved.hash_tables & self.paths.keys()
        ]
        if extra and any(isinstance(x, keras.Layer) and not x.weights for x in self.held.values()):
            found.append("a layer has no weights until it is called: call the model once first")
        return found

    def _weight_problems(self, path: str, weight: Any) -> Iterator[str]:
        if _identity(weight) not in self.weights:
            yield f"the model's {path} is not in the checkpoint"
            return
        shape = self.saved.values[self.weights[_identity(weight)][1]].shape
        if not tf.TensorShape(weight.shape).is_compatible_with(shape):
            yield f"the model's {path} has shape {tuple(weight.shape)}, the checkpoint's {shape}"

    def _table_problems(self, path: str, model: RangeCodedModel) -> Iterator[str]:
        if id(model) in self.tables:
            count = self.saved.values[self.saved.tables(self.tables[id(model)][1])[1]].size
            if count != (ours := len(model.cdf_offset)):
                yield f"the model's {path} has {ours} tables, the checkpoint's {count}"
        elif not model._tables_follow_prior and not np.any(model.cdf):
            yield f"the model's {path} has empty tables, and the checkpoint has none for it"
        elif model._tables_follow_prior and model._learned():
            yield (
                f"the checkpoint has no tables for the model's {path}, and ones made here of its "
                "learned prior would decode old strings wrongly. Save it again under "
                "tensorflow-compression, with compression=True and stateless=False. If there are "
                "no old strings, make that entropy model after loading"
            )

    def assign(self) -> None:
        for weight, node in self.weights.values():
            weight.assign(tf.cast(self.saved.values[node], weight.dtype))
        for model, node in self.tables.values():
            model._set_tables(*(self.saved.values[each] for each in self.saved.tables(node)))
        for each in self.priors.values():
            each._weights_of_lost_tables = None
        for node in self.unused_tables():
            if (prior := self.priors.get(self.saved.children(node).get("_prior", -1))) is not None:
                prior._weights_of_lost_tables = prior._weight_bytes()
        for each in self.held.values():
            stale = isinstance(each, RangeCodedModel) and each._tables_follow_prior
            if stale and id(each) not in self.tables:
                each._build_tables()  # Its `scale_fn` may read weights.
            # As in Keras's own loaders: `Normalization` computes with copies of its weights.
            if hasattr(each, "finalize_state") and _weights(each):
                each.finalize_state()
            if isinstance(each, keras.Model):  # Their traces would hold the old copies.
                each.train_function = each.test_function = each.predict_function = None

    def unused_tables(self) -> list[int]:
        taken = {node for _, node in self.tables.values()}
        return [node for node in self.paths if self.saved.tables(node) and node not in taken]


def _candidate(layer: keras.Layer) -> Candidate:
    held = [each for _, each in _walk(layer, "", set())]
    shapes = sorted(tuple(each.shape) for each in held if isinstance(each, _VARIABLES))
    names = {each.name for each in held if _weights(each)}
    return Candidate(layer, tuple(shapes), names | {layer.name})


def _identity(variable: Any) -> int:
    """The same for a `tf.Variable` and the Keras variable that stands for it."""
    return id(variable.value if isinstance(variable, keras.Variable) else variable)


def _member(owner: Any, name: str) -> Any:
    """What the edge `name` of a checkpoint means for `owner`, or None."""
    if isinstance(owner, Mapping):
        return owner.get(name)
    if isinstance(owner, list | tuple) and name.isdigit():
        return owner[int(name)] if int(name) < len(owner) else None
    if isinstance(owner, RangeCodedModel) and name in _TABLES:  # They are set together.
        return None
    for attribute in (name, name.removeprefix("_"), _RENAMED.get(name, name)):
        if (
            member := vars(owner).get(attribute) if hasattr(owner, "__dict__") else None
        ) is not None:
            return member
    if isinstance(owner, keras.Layer):
        inherited = {id(weight) for layer in _parts(owner).values() for weight in _weights(layer)}
        own = [weight for weight in owner.weights if id(weight) not in inherited]
        return next((each for each in own if each.name == _RENAMED.get(name, name)), None)
    return None


def _weights(owner: Any) -> list[Any]:
    return list(owner.weights) if isinstance(owner, keras.Layer) else []


def _parts(owner: Any) -> dict[str, Any]:
    """What `owner` holds, by name."""
    if isinstance(owner, Mapping):
        return {str(key): value for key, value in owner.items()}
    if isinstance(owner, list | tuple):
        return {str(i): value for i, value in enumerate(owner)}
    if isinstance(owner, keras.Layer | tf.Module | tf.train.Checkpoint):
        # Public names come first, so that they are the ones that messages show.
        names = sorted(vars(owner), key=lambda name: name.startswith("_"))
        skipped = ("_self_", "_tables", "_functional", "_inbound", "_outbound", "_save", *_TABLES)
        return {name: vars(owner)[name] for name in names if not name.startswith(skipped)}
    return {}


def _walk(owner: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Every object under `owner` once, with a path to it."""
    identity = _identity(owner) if isinstance(owner, _VARIABLES) else id(owner)
    if identity not in seen:
        seen.add(identity)
        yield path, owner
        for name, part in _parts(owner).items():
            yield from _walk(part, f"{path}/{name.lstrip('_')}".lstrip("/"), seen)
