import hashlib
import heapq
import math

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import BAD_ARGUMENT, in_fresh_process, traced

import tf_entropy as te
from tf_entropy._base._loader import ops

NORMALIZE, KEEP_ZEROS = {"normalize": True}, {"keep_zeros": True}


def counts_by_heap(row, precision, normalize=False, keep_zeros=False):
    """Moves one count at a time: up from 1 with `normalize`, else down from the rounded counts."""
    total = 2**precision
    counts = [
        0 if keep_zeros and p == 0 else 1 if normalize else max(1, round(p * total)) for p in row
    ]

    def entry(i):
        if normalize:
            return (-row[i] * math.log1p(1 / counts[i]) if counts[i] else math.inf, i, i)
        return (row[i] * math.log1p(1 / (counts[i] - 1)) if counts[i] > 1 else math.inf, -i, i)

    heap = sorted(map(entry, range(len(row))))
    for _ in range(total - sum(counts) if normalize else sum(counts) - total):
        i = heap[0][2]
        counts[i] += 1 if normalize else -1
        heapq.heapreplace(heap, entry(i))
    return counts


@pytest.mark.parametrize(
    ("pmf", "options", "expected"),
    [
        ([0.1, 0.2, 0.3], {}, [0, 2, 5, 10]),
        ([0.5, 0.5, 0.5, 0.5], {}, [0, 4, 8, 12, 16]),
        ([0.5, 0, 0.5], KEEP_ZEROS, [0, 8, 8, 16]),
        ([0.5, 0, 0.5], {}, [0, 8, 9, 16]),
        ([1.5 / 16, 2.5 / 16, 3.5 / 16], {}, [0, 2, 4, 8]),
        ([0, 0, 1e-9], NORMALIZE, [0, 1, 2, 16]),
        ([0, 0, 0, 0], NORMALIZE, [0, 4, 8, 12, 16]),
        ([0, 0], KEEP_ZEROS, [0, 0, 0]),
        ([1, 1, 1], NORMALIZE, [0, 6, 11, 16]),
        ([7], {}, [0, 16]),
        ([3e38, 3e38], {}, [0, 8, 16]),
        ([3e-42, 0, 1e-42], NORMALIZE | KEEP_ZEROS, [0, 12, 12, 16]),
        ([0] * 20 + [1], KEEP_ZEROS, [0] * 21 + [16]),
        (np.array([3 << 40, 1 << 40]), NORMALIZE, [0, 12, 16]),
        (np.array([3, 1], np.uint8), NORMALIZE, [0, 12, 16]),
    ],
)
def test_known_answers(pmf, options, expected):
    def function(pmf):
        return te.pmf_to_quantized_cdf(pmf, 4, **options)

    for cdf in function(pmf), traced(function, pmf)(pmf):
        assert cdf.dtype == tf.int32
        assert cdf.numpy().tolist() == expected


@pytest.mark.parametrize("normalize", [False, True])
def test_raw_counts_keep_their_ratio(normalize):
    cdf = te.pmf_to_quantized_cdf([18000, 9000, 3000], 16, normalize=normalize)
    assert np.diff(cdf).tolist() == [39321, 19661, 6554]


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
@pytest.mark.parametrize("options", [{}, NORMALIZE, KEEP_ZEROS, NORMALIZE | KEEP_ZEROS])
def test_matches_a_heap(dtype, options):
    rng = np.random.default_rng(0)
    for symbols, precision in (1, 1), (5, 3), (16, 4), (37, 7), (100, 10):
        mass = rng.dirichlet(np.full(symbols, 0.4), (2, 5)) * rng.uniform(0.8, 2, (2, 5, 1))
        mass[..., 1::3] = 0
        pmf = tf.cast(mass, dtype)
        rows = pmf.numpy().astype(np.float64).reshape(-1, symbols).tolist()
        counts = np.diff(te.pmf_to_quantized_cdf(pmf, precision, **options)).reshape(-1, symbols)
        assert counts.tolist() == [counts_by_heap(row, precision, **options) for row in rows]


def digest_of_tables(threads=None):
    if threads:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
    seeds = np.arange(600 * 250, dtype=np.int64).reshape(600, 250) ** 2 * 7919 % 1009
    pmf = (seeds**5 / 2.0**55).astype(np.float32)
    tables = [
        te.pmf_to_quantized_cdf(pmf, precision, **options)
        for precision in (8, 16, 24)
        for options in ({}, NORMALIZE, NORMALIZE | KEEP_ZEROS)
    ]
    return hashlib.sha256(np.array(tables)).hexdigest()[:16]


def test_tables_are_pinned_for_every_isa_and_thread_count():
    golden = "41283a2620950136"
    assert digest_of_tables() == golden
    assert in_fresh_process(digest_of_tables, 5, TF_ENTROPY_ISA="portable") == golden


@pytest.mark.parametrize(
    ("shape", "expected"),
    [(None, None), ([None], [None]), ([None, 3], [None, 4]), ([2, 0, None], [2, 0, None])],
)
def test_static_shapes(shape, expected):
    function = tf.function(lambda pmf: (te.pmf_to_quantized_cdf(pmf, 8), te.quantize_pmf(pmf, 8)))
    cdf, quantized = function.get_concrete_function(tf.TensorSpec(shape)).structured_outputs
    assert cdf.shape == tf.TensorShape(expected)
    assert quantized.shape == tf.TensorShape(shape)


def test_empty_batches_and_sliced_inputs():
    assert te.pmf_to_quantized_cdf(tf.zeros([2, 0, 3]), 8).shape == [2, 0, 4]
    assert te.quantize_pmf(tf.zeros([0, 3]), 8, normalize=True).shape == [0, 3]
    pmf = tf.constant([[9, 9, 9], [0.1, 0.2, 0.3]])
    assert te.pmf_to_quantized_cdf(pmf[1], 4).numpy().tolist() == [0, 2, 5, 10]


@pytest.mark.parametrize(
    ("pmf", "precision", "options", "message"),
    [
        (np.ones(257), 8, {}, "257 symbols, but precision 8"),
        (np.ones((2, 257)), 8, KEEP_ZEROS, r"pmf\[0\] has 257 non-zero symbols"),
        ([[0.5, 0.5], [0.5, np.nan]], 8, {}, r"pmf\[1, 1\] is NaN"),
        (np.float16([np.inf, 1]), 8, NORMALIZE, r"pmf\[0\] is inf"),
        ([1, -0.25], 8, {}, r"pmf\[1\] is -0.25"),
        ([[1.0, 0], [0, 0]], 8, NORMALIZE | KEEP_ZEROS, r"pmf\[1\] is all zeros"),
        (0.5, 8, {}, "scalar"),
        (np.zeros((3, 0)), 8, {}, "no symbols"),
        ([1.0], 0, {}, "precision must be from 1 to 24"),
        ([1.0], 25, {}, "precision must be from 1 to 24"),
        ([1.0], 2**32 + 8, {}, "precision must be from 1 to 24"),
    ],
)
def test_bad_input_is_named(pmf, precision, options, message):
    for function in te.pmf_to_quantized_cdf, te.quantize_pmf, ops.pmf_to_quantized_cdf:

        def call(pmf, function=function):
            return function(pmf, precision, **options)

        for mode in call, traced(call, pmf):
            with pytest.raises(BAD_ARGUMENT, match=message):
                mode(pmf)


@pytest.mark.parametrize("shape", [[], [None, 0], [None, 257]])
def test_bad_shapes_fail_when_tracing(shape):
    function = tf.function(lambda pmf: te.pmf_to_quantized_cdf(pmf, 8))
    with pytest.raises(ValueError, match=r"pmf (has|is)"):
        function.get_concrete_function(tf.TensorSpec(shape))


def test_wrong_types_are_refused():
    for pmf, precision in (["a"], 8), ([True], 8), ([1j], 8), ([1.0], 8.0):
        with pytest.raises(TypeError, match=r"(pmf|precision) must"):
            te.pmf_to_quantized_cdf(pmf, precision)
    with pytest.raises(BAD_ARGUMENT, match="int32"):
        ops.pmf_to_quantized_cdf(tf.constant([1]), 8)


def test_a_graph_that_states_only_the_precision_loads():
    nodes = """
    node { name: "pmf" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "cdf" op: "PmfToQuantizedCdf" input: "pmf" attr { key: "precision" value {i: 4} } }
    """
    graph = text_format.Parse(nodes, tf.compat.v1.GraphDef())
    function = tf.function(
        lambda pmf: tf.graph_util.import_graph_def(graph, {"pmf": pmf}, ["cdf:0"])[0]
    )
    assert function(tf.constant([0.1, 0.2, 0.3])).numpy().tolist() == [0, 2, 5, 10]


def test_the_cdf_has_no_gradient():
    pmf = tf.Variable([0.25, 0.75])
    with tf.GradientTape() as tape:
        cdf = tf.cast(te.pmf_to_quantized_cdf(pmf, 8), tf.float32)
    assert tape.gradient(cdf, pmf) is None


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_quantize_pmf_is_exactly_the_counts(dtype):
    pmf = tf.Variable(tf.cast([0.7, 0, 0.2], dtype))
    with tf.GradientTape() as tape:
        quantized = te.quantize_pmf(pmf, 24, normalize=True)
    counts = np.diff(te.pmf_to_quantized_cdf(pmf, 24, normalize=True))
    np.testing.assert_array_equal(quantized.numpy() * 2**24, counts)
    assert tape.gradient(quantized, pmf).dtype == dtype


@pytest.mark.parametrize("normalize", [False, True])
def test_quantize_pmf_gradient_matches_finite_differences(normalize):
    """At precision 24, steps of 1e-3 see through the rounding."""
    pmf = np.array([[0.1, 0.2, 0.3], [0.5, 0.05, 0.15]])
    weights = np.array([[1.0, -2, 4], [3, 0, 1]])

    def loss(pmf):
        return tf.reduce_sum(weights * te.quantize_pmf(pmf, 24, normalize=normalize))

    for function in loss, traced(loss, pmf):
        np.testing.assert_allclose(
            *tf.test.compute_gradient(function, [pmf], delta=1e-3), atol=1e-3
        )


def test_a_row_of_zeros_has_a_finite_gradient():
    pmf = tf.Variable([0.0, 0.0])
    with tf.GradientTape() as tape:
        first = tf.gather(te.quantize_pmf(pmf, 8, normalize=True), [0])
    assert tape.gradient(first, pmf).numpy().tolist() == [0, 0]
