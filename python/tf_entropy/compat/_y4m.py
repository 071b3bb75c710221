"""Raw video files as a dataset."""

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, checked
from tf_entropy._base._private import WrappedDataset

_FRAME_MARK = "FRAME\n"
_matches = tf.strings.regex_full_match


class Y4MDataset(WrappedDataset):
    """The frames of `.y4m` files, one file after another, as pairs of uint8 tensors.

    A pair is the luma, `[height, width, 1]`, and the chroma, `[height, width, 2]` for `C444` and
    half as high and wide for `C420jpeg`. Other formats, and interlaced frames, are errors.
    """

    def __init__(self, filenames: TensorLike) -> None:
        names = tf.reshape(tf.convert_to_tensor(filenames, tf.string), [-1])
        files = tf.data.Dataset.from_tensor_slices(names)
        super().__init__(files.flat_map(tf.autograph.experimental.do_not_convert(_frames)))


def _frames(name: tf.Tensor) -> tf.data.Dataset:
    header = tf.data.TextLineDataset(name).take(1).reduce("", lambda _, line: line)

    def field(letter: str, default: str) -> tf.Tensor:
        fields = tf.strings.join([f" {letter}{default} ", header])
        return tf.strings.regex_replace(fields, f"^.* {letter}([^ ]*).*$", r"\1")

    def require(value: tf.Tensor, holds: tf.Tensor, problem: str) -> tf.Tensor:
        return checked(value, holds, tf.strings.join([name, problem], " "))

    is_y4m = _matches(header, "YUV4MPEG2 .*")
    header = require(header, is_y4m, "does not start with YUV4MPEG2")
    header = require(header, _matches(field("I", "p"), "p"), "is interlaced")
    halved = _matches(field("C", "420"), "420(jpeg)?")
    header = require(header, halved | _matches(field("C", ""), "444"), "is not C420jpeg or C444")
    size = tf.stack([field("H", ""), field("W", "")])
    is_number = _matches(size, "0*[1-9][0-9]{0,4}")
    size = tf.strings.to_number(require(size, is_number, "has no valid size"), tf.int64)
    size = require(size, ~halved | (size % 2 == 0), "is C420jpeg, but has an odd size")
    chroma_size = tf.where(halved, size // 2, size)
    parts = tf.stack([len(_FRAME_MARK), tf.reduce_prod(size), 2 * tf.reduce_prod(chroma_size)])

    def planes(frame: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_marked = _matches(tf.strings.substr(frame, 0, len(_FRAME_MARK)), _FRAME_MARK)
        frame = require(frame, is_marked, "has a frame that does not start with a plain FRAME")
        _, luma, chroma = tf.split(tf.io.decode_raw(frame, tf.uint8), parts, num=3)
        chroma = tf.reshape(chroma, [2, chroma_size[0], chroma_size[1]])
        return tf.reshape(luma, [size[0], size[1], 1]), tf.transpose(chroma, [1, 2, 0])

    header_bytes = tf.cast(tf.strings.length(header), tf.int64) + 1
    frames = tf.data.FixedLengthRecordDataset(name, tf.reduce_sum(parts), header_bytes)
    return frames.map(planes)
