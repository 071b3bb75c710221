"""Every op that runs out of address space raises ResourceExhaustedError, and works afterwards."""

import contextlib
import ctypes
import gc
import resource
import zlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from harness import in_fresh_process, memory_in_use, our_ops

import tf_entropy as te
from tf_entropy._base._loader import ops

LIBC = ctypes.CDLL(None)
ROWS, COLUMNS = 2**10, 2**11
CDF = np.int32([[[0, 4, 9, 16]]])

# No input makes these allocate more than a few kilobytes.
NEED_NO_MEMORY = {
    "tf_entropy_build_info",
    "tf_entropy_choose_affine",
    "tf_entropy_prior_sample_points",
    "tf_entropy_step_decoder_finish",
}


def symbols(shape=(ROWS, COLUMNS), count=3):
    return tf.constant(np.random.default_rng(0).integers(0, count, shape, np.int32))


def floats(shape=(ROWS, COLUMNS)):
    return tf.constant(np.random.default_rng(1).random(shape, np.float32) * 1000 + 1)


def foundation():
    te.pmf_to_quantized_cdf(floats(), 16, normalize=True)
    te.ragged_range(tf.fill([ROWS], COLUMNS))
    te.range_decode(te.range_encode(symbols(), CDF, 4), [ROWS, COLUMNS], CDF, 4)


def tables():
    te.Tables.gaussian(tf.fill([32], 1000.0))
    te.Tables.from_pmf(floats([64, COLUMNS]))
    te.Tables.from_data(symbols([2**18], 2**12), symbols([2**18], 32))
    weights = tf.tile([[0, -6.0]], [32, 1])
    ops.tf_entropy_factorized_prior_tables(weights, [])
    laplace = ops.tf_entropy_prior_sample_points() + np.log(0.5)
    ops.tf_entropy_sampled_prior_tables(laplace, low=1000.0, high=4000.0)


def streams():
    te.decode(te.encode(floats(), tolerance=0.1), dtype=tf.float32)
    given = te.Tables.gaussian(2)
    te.decode(te.encode(symbols(), given), given)
    te.decode(
        te.encode(symbols(count=99), given, bare=True), given, shape=[ROWS, COLUMNS], bare=True
    )


def many_small_strings():
    strings = te.encode(symbols([2**16, 32]), te.Tables.gaussian(2), batch_dims=1)
    te.stream_info(strings)
    ops.tf_entropy_encoded_types(strings)
    te.unpack(te.pack(strings))


def slices():
    x, rows = floats(), np.arange(ROWS)[::-1]
    packed = te.CompressedTensor(te.encode(x))
    packed.gather(rows)
    for tensor, subscript in (x, np.s_[:, ::-1]), (x, rows), (packed, np.s_[:, ::-1]):
        te.at(tensor)[subscript].get()
        te.at(tensor)[subscript].set(x)
        te.at(tensor)[subscript].add(1.0)


def latents():
    y = floats()
    ops.tf_entropy_scale_indexes(y, low=0.11, high=256.0)
    ops.tf_entropy_restore_latents(ops.tf_entropy_round_latents(y, y), y)
    given = {"scale": [y], "loc": [], "step": [], "where": [], "tables": [], "indexes": []}
    strings = ops.tf_entropy_compress_latents(y, **given)
    ops.tf_entropy_decompress_latents(strings, 2**30, shape=[], dtype=tf.float32, **given)


def mixtures():
    y = floats([4, 2**17])
    given = {"scale": [300.0], "loc": [500.0], "weights": [1.0], "min_scale": 1, "max_scale": 999}
    limits = {"max_elements": 2**30, "shape": []}
    ops.tf_entropy_mixture_decode(ops.tf_entropy_mixture_encode(y, **given), **given, **limits)
    given |= {"step": [], "where": [y > 9], "distribution": "logistic"}
    data = ops.tf_entropy_mixture_encode_v2(y, **given)
    ops.tf_entropy_mixture_decode_v2(data, **given, **limits)


def steps():
    streams = 2**18
    pmf = floats([streams, 3])
    decoder = te.StepDecoder(te.StepEncoder([streams]).put(symbols([streams]), pmf).finish())
    decoder.remaining()
    decoder.get(pmf)
    y, mixture = floats([4, 2**17]), te.layers.GaussianMixtureConditional()
    for layer, given in (te.layers.GaussianConditional(), [y]), (mixture, [[200.0]] * 3):
        data = layer.put(te.StepEncoder([4]), y, *given)[1].finish()
        layer.get(te.StepDecoder(data), *given, shape=y.shape[1:])


def integer_arithmetic():
    affine, channels = te.quant.Affine(0.5, 0, tf.int8), 2**19
    te.quant.conv_params(affine, te.quant.Affine(tf.ones(channels), 0, tf.int8), affine)
    ops.tf_entropy_quantize_conv_weights(
        tf.ones([1, 1, 1, channels]), tf.ones(channels), 1, tf.int8
    )
    x = ops.tf_entropy_quantize(floats([1, 1024, 1024, 8]), 9, 0, tf.int8)
    ops.tf_entropy_dequantize(x, 9, 0)
    filters, params = np.ones((1, 1, 8, 8), np.int8), te.quant.conv_params(affine, affine, affine)
    te.quant.conv2d(x, filters, None, params)
    te.quant.conv2d_transpose(x, filters, None, params, x.shape, 1)


def portable_arithmetic():
    x = floats([2**19, 2])
    ops.tf_entropy_portable_map([x, x[0]], function="add")
    ops.tf_entropy_portable_compare(x[:2048, :1], x[:2048, 0], function="less")
    ops.tf_entropy_portable_cast(x, dtype=tf.int32)
    ops.tf_entropy_portable_einsum(x, x[:2], equation="mk,nk->mn")
    ops.tf_entropy_portable_reduce(x, [1], function="sum", keep_dims=False)
    ops.tf_entropy_portable_resample(x, [[0, 1]], [0.5], function="interpolate", axis=1)
    ops.tf_entropy_portable_scan(x, 0, function="sum", exclusive=False, reverse=False)
    ops.tf_entropy_portable_softmax(x, log=False)
    options = {"strides": [1], "dilations": [1], "transposed": False}
    ops.tf_entropy_portable_conv(x[None], x[None, :2], [0], [1, *x.shape], **options)


def compat_plain():
    compat, values = te.compat, symbols()
    compat.pmf_to_quantized_cdf(tf.fill([2**17, 4], 0.25), 4)
    compat.stochastic_round(floats(), 0.5, [1, 2])
    code = compat.run_length_encode(values, 1, -1, True)
    compat.run_length_decode(code, values.shape, 1, -1, True)
    compat.run_length_gamma_decode(compat.run_length_gamma_encode(values), values.shape)
    given = values * 0, CDF[0], [4], [0], 4, 2
    compat.unbounded_index_range_decode(compat.unbounded_index_range_encode(values, *given), *given)


def compat_handles():
    compat, lookup, coders = te.compat, [-4, 0, 4, 9, 16], 2**16
    compat.entropy_encode_finalize(compat.create_range_encoder([coders], lookup))
    compat.entropy_decode_finalize(compat.create_range_decoder(tf.fill([8 * coders], ""), lookup))
    data, index = tf.constant([b"any", b"bytes"]), symbols([2, 2**20], 1)
    compat.entropy_decode_channel(compat.create_range_decoder(data, lookup), [2**20], tf.int32)
    compat.entropy_decode_index(compat.create_range_decoder(data, lookup), index, [2**20], tf.int32)


def compat_models():
    compat, x = te.compat, floats()
    indexed = compat.LocationScaleIndexedEntropyModel(compat.NoisyNormal, 2, tf.exp, 1, True)
    indexed.decompress(indexed.compress(x, x), x)
    compat.UniversalBatchedEntropyModel(compat.NoisyNormal(loc=0, scale=1), 2, True).compress(x)
    power_law = compat.PowerLawEntropyModel(1)
    power_law.decompress(power_law.compress(x), x.shape[-1:])


def half_written_handles_close():
    compat, values = te.compat, symbols([2, 2**21])
    for encode, arguments in (
        (compat.entropy_encode_channel, [values]),
        (compat.entropy_encode_index, [values * 0, values]),
    ):
        handle = compat.create_range_encoder([2], [-4, 0, 4, 9, 16])
        with pytest.raises(tf.errors.InvalidArgumentError, match="an earlier op failed"):
            encode(handle, *arguments)


LARGE_USES = [
    foundation,
    tables,
    streams,
    many_small_strings,
    slices,
    latents,
    mixtures,
    steps,
    integer_arithmetic,
    portable_arithmetic,
    compat_plain,
    compat_handles,
    compat_models,
]


def keep_no_spare_memory():
    """glibc otherwise keeps freed blocks, and 64 MB for each thread, out of a cap's reach."""
    trim_threshold, mmap_threshold, most_arenas = -1, -3, -8
    for option, value in (trim_threshold, 2**16), (mmap_threshold, 2**16), (most_arenas, 1):
        assert LIBC.mallopt(option, value)
    gc.disable()  # A collection under the cap would make room.
    tf.config.threading.set_intra_op_parallelism_threads(4)
    tf.matmul(tf.ones([256, 256]), tf.ones([256, 256]))  # Starts TensorFlow's threads.


@contextlib.contextmanager
def headroom(size):
    tf.constant(np.zeros(1))  # TensorFlow frees its dead NumPy buffers only now.
    in_use = memory_in_use()
    while memory_in_use() == in_use:  # Plugs the large holes in the heap, for good.
        LIBC.malloc(2**17)
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (memory_in_use() + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def squeezed(call):
    """Calls with twice the room each time, until it is enough."""
    for doublings in range(12):
        with contextlib.suppress(tf.errors.ResourceExhaustedError), headroom(2**19 << doublings):
            return call()
    raise AssertionError("a gigabyte was not enough")


def digest(outputs):
    tensors = [each for each in tf.nest.flatten(outputs) if tf.is_tensor(each)]
    arrays = [
        np.ravel(np.array(x.numpy(), x.dtype.as_numpy_dtype))
        for x in tensors
        if x.dtype != tf.variant
    ]
    return [zlib.crc32(b"".join(each) if each.dtype == object else each) for each in arrays]


def results_of(use, refused=None):
    """What each op in `use` returns. Given a set, squeezes them, and adds those that ran out."""
    results = []

    def spy(name, wrapper):
        def call(*args, **kwargs):
            def run():
                try:
                    return wrapper(*args, **kwargs)
                except tf.errors.ResourceExhaustedError:
                    refused.add(name)
                    raise

            print(name, flush=True)  # Shown if the process ends.
            outputs = run() if refused is None else squeezed(run)
            if tf.executing_eagerly():  # A function is traced only the first time.
                results.append((name, digest(outputs)))
            return outputs

        return call

    with mock.patch.multiple(ops, **{name: spy(name, getattr(ops, name)) for name in our_ops()}):
        use()
    return results


def ops_that_run_out():
    refused = set()
    for use in LARGE_USES:
        assert results_of(use, refused) == results_of(use), use.__name__
    results_of(half_written_handles_close, refused)
    return refused


def encode_on_other_threads():
    values = tf.tile(tf.cast(symbols([10**5], 100), tf.int8), [1000])
    graph = tf.function(lambda x: (te.encode(x), te.encode(x, chunk_shape=[4096])))
    graph = graph.get_concrete_function(tf.TensorSpec([None], tf.int8))
    with ThreadPoolExecutor(1) as thread:
        for encode in te.encode, graph, lambda x: thread.submit(te.encode, x).result():
            encode(values[: 10**6])
            with pytest.raises(tf.errors.ResourceExhaustedError), headroom(2**23):
                encode(values)
    assert tf.reduce_all(te.decode(te.encode(values), dtype=tf.int8) == values)


def run_out():
    keep_no_spare_memory()
    encode_on_other_threads()
    return ops_that_run_out()


def test_every_op_runs_out_and_recovers():
    # oneDNN's pool keeps freed tensors, and waits ten seconds before it fails.
    refused = in_fresh_process(run_out, TF_ENABLE_ONEDNN_OPTS="0")
    assert set(our_ops()) - refused <= NEED_NO_MEMORY, "add a large use of each to LARGE_USES"
