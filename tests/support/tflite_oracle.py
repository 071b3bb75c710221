"""Quantized convolutions, run by te.quant and by TFLite's reference kernels."""

import dataclasses
import math
import warnings

import flatbuffers
import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

import tf_entropy as te

TYPES = [np.int8, np.uint8, np.int16]
ACTIVATIONS = [None, "relu", "relu_n1_to_1", "relu6"]  # In the order of TFLite's codes.


@dataclasses.dataclass
class Quantized:
    values: np.ndarray
    scale: object
    zero_point: object = 0

    @property
    def affine(self):
        return te.quant.Affine(self.scale, self.zero_point, self.values.dtype)


@dataclasses.dataclass
class Conv:
    """In TensorFlow's layouts. Of `y`'s values, only the shape and the type count."""

    x: Quantized
    filters: Quantized
    bias: Quantized | None
    y: Quantized
    transposed: bool = False
    strides: tuple = (1, 1)
    dilations: tuple = (1, 1)
    padding: str = "SAME"
    activation: str | None = None

    def params(self):
        affines = self.x.affine, self.filters.affine, self.y.affine
        bias = self.bias and self.bias.affine
        return te.quant.conv_params(*affines, bias=bias, activation=self.activation)

    def run(self):
        operands = self.x.values, self.filters.values, self.bias and self.bias.values, self.params()
        options = self.strides, self.padding, self.dilations
        if self.transposed:
            return te.quant.conv2d_transpose(*operands, self.y.values.shape, *options).numpy()
        return te.quant.conv2d(*operands, *options).numpy()


def levels(rng, shape, dtype):
    """Half of them lie at the ends of the type."""
    count, info = math.prod(shape), np.iinfo(dtype)
    values = np.frombuffer(rng.randbytes(count * info.bits // 8), dtype)
    kinds = np.frombuffer(rng.randbytes(count), np.uint8) % 4
    return np.select([kinds == 0, kinds == 1], [dtype(info.min), dtype(info.max)], values).reshape(
        shape
    )


def random_conv(rng, dtype, transposed):
    """Takes Python's generator, whose numbers do not change with NumPy's version."""

    def pair(most):
        return np.array([rng.randint(1, most), rng.randint(1, most)])

    def scale(least, most):
        return np.float32(math.ldexp(1 + rng.random(), rng.randint(least, most)))

    def zero_point():
        return 0 if dtype == np.int16 else int(levels(rng, (), dtype))

    window, strides, padding = pair(5), pair(3), rng.choice(["SAME", "VALID"])
    dilations = pair(1 if transposed else 3)  # TFLite's transposed convolution has none.
    groups = 1 if transposed else rng.choice([1, 1, 1, 2, 3])
    depth, outputs = rng.randint(1, 35), groups * rng.randint(1, rng.choice([5, 70]))
    extra = pair(9)
    small, large = -(-extra // strides), extra + (padding == "VALID") * (window - 1) * dilations
    batch, (before, after) = rng.randint(1, 2), (small, large) if transposed else (large, small)
    x = Quantized(
        levels(rng, (batch, *before, groups * depth), dtype), scale(-16, -4), zero_point()
    )

    shape = (*window, outputs, depth) if transposed else (*window, depth, outputs)
    if dtype == np.uint8:
        # Far from the middle, it pushes most outputs into a clamp.
        middle = zero_point() if rng.random() < 0.3 else rng.randint(120, 135)
        filters = Quantized(levels(rng, shape, dtype), scale(-9, -7), middle)
    else:
        scales = np.float32([scale(-9, -7) for _ in range(rng.choice([1, outputs, outputs]))])
        filters = Quantized(levels(rng, shape, np.int8), scales)
    bias_type, bias_size = (np.int64, 2**24) if dtype == np.int16 else (np.int32, 2**16)
    bias_values = np.array([rng.randint(-bias_size, bias_size) for _ in range(outputs)], bias_type)
    bias = Quantized(bias_values, x.scale * filters.scale)
    y_scale = x.scale * rng.choice([scale(0, 5)] * 5 + [scale(-10, 0), scale(5, 30)])
    y = Quantized(np.zeros((batch, *after, outputs), dtype), y_scale, zero_point())
    options = tuple(strides.tolist()), tuple(dilations.tolist()), padding, rng.choice(ACTIVATIONS)
    # Of TFLite's two, only the transposed one can do without a bias.
    return Conv(
        x, filters, None if transposed and rng.random() < 0.2 else bias, y, transposed, *options
    )


def reference_interpreter(content):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It has been announcing its move to LiteRT.
        interpreter = tf.lite.Interpreter(
            model_content=content,
            experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_REF,
        )
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, x):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def _table(name, **fields):
    table = getattr(schema, name + "T")()
    vars(table).update(fields)
    return table


def run_in_tflite(conv):
    """Writes the model directly, since the converter is slow and picks no extreme values."""
    tensors, buffers = [], [_table("Buffer")]

    def add(values, quantized=None, constant=True):
        kind = getattr(schema.TensorType, values.dtype.name.upper())
        tensor = _table("Tensor", shape=list(values.shape), type=kind)
        if constant:
            tensor.buffer = len(buffers)
            buffers.append(_table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        if quantized:
            scales = np.float32(quantized.scale).reshape(-1)
            zeros = np.full(scales.shape, quantized.zero_point, np.int64)
            tensor.quantization = _table("QuantizationParameters", scale=scales, zeroPoint=zeros)
        tensors.append(tensor)
        return len(tensors) - 1

    x, y = add(conv.x.values, conv.x, False), add(conv.y.values, conv.y, False)
    order = (2, 0, 1, 3) if conv.transposed else (3, 0, 1, 2)
    filters = add(conv.filters.values.transpose(order), conv.filters)
    inputs = [add(np.int32(conv.y.values.shape)), filters, x] if conv.transposed else [x, filters]
    inputs += [add(conv.bias.values, conv.bias)] if conv.bias else []
    name = "TransposeConvOptions" if conv.transposed else "Conv2DOptions"
    options = _table(
        name,
        padding=getattr(schema.Padding, conv.padding),
        strideH=conv.strides[0],
        strideW=conv.strides[1],
        dilationHFactor=conv.dilations[0],
        dilationWFactor=conv.dilations[1],
        fusedActivationFunction=ACTIVATIONS.index(conv.activation),
    )
    operator = _table(
        "Operator",
        inputs=inputs,
        outputs=[y],
        builtinOptionsType=getattr(schema.BuiltinOptions, name),
        builtinOptions=options,
    )
    code = getattr(schema.BuiltinOperator, "TRANSPOSE_CONV" if conv.transposed else "CONV_2D")
    model = _table(
        "Model",
        version=3,
        operatorCodes=[_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[
            _table("SubGraph", tensors=tensors, inputs=[x], outputs=[y], operators=[operator])
        ],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return invoke(reference_interpreter(bytes(builder.Output())), conv.x.values)
