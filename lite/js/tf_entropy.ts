// tf-entropy for typed arrays, in node and in browsers. Importing it loads tf_entropy.wasm from
// beside this file. A bad argument is a TypeError or a RangeError.

import { c, textAt } from "./native.js";

export { CompressedTensor, type Index } from "./compressed.js";
export { Conditional, type ConditionalOptions, type Conditions } from "./conditional.js";
export { DataLossError, type StreamInfo } from "./native.js";
export { decode, encode, pack, streamInfo, unpack } from "./streams.js";
export type { DecodeOptions, EncodeOptions, PackOptions, ReadOptions } from "./streams.js";
export { type Distribution, Tables } from "./tables.js";
export type { Bytes, DType, Numbers, Shape, Tensor, TensorLike } from "./tensors.js";

export const version: string = textAt(c.te_version());
