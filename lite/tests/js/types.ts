// Compiled against the published declarations, and never run.

import * as te from "../../../build/lite/js/tf_entropy.js";

const tables = te.Tables.gaussian([1, 2]);
const matrix = { data: new Int8Array(4), shape: [2, 2] };
const data: Uint8Array = te.encode(matrix, { tables, indexes: 0 });

export const small: Int8Array = te.decode(data, { tables, indexes: 0, dtype: "int8" }).data;
const packed = new te.CompressedTensor(data, { dtype: "int64" });
export const wide: BigInt64Array = packed.slice(0, [1]).data;
const model = new te.Conditional("laplace");
export const reals: Float32Array = model.decompress(data, { scale: 1 }).data;

// @ts-expect-error: without `dtype`, the type is the stream's.
export const unknown: Int8Array = te.decode(data).data;
// @ts-expect-error: a list has no type to store.
te.encode([1, 2]);
// @ts-expect-error: no such option.
te.encode(small, { chunk_shape: [1] });
// @ts-expect-error: not part of the interface.
tables.address;
