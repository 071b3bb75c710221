// What users hand to the module, and what they get back.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import test from "node:test";
import vm from "node:vm";

import { decodePhoto } from "../../../build/lite/js/example/photo.js";
import { c } from "../../../build/lite/js/native.js";
import * as te from "../../../build/lite/js/tf_entropy.js";

const MATRIX = { data: Int16Array.from({ length: 24 }, (_, i) => i), shape: [6, 4] };
const DATA = te.encode(MATRIX, { chunkShape: [2, null] });
const TABLES = te.Tables.gaussian([1, 2]);

test("typed arrays come back in their own type", () => {
  for (const Type of [Int8Array, Uint16Array, Uint32Array, Float32Array, Float64Array]) {
    const values = Type.from([1, -2, 3.5, NaN, -0, 1e9]).subarray(1);
    assert.deepEqual(te.decode(te.encode(values)).data, values);
  }
  const wide = BigUint64Array.of(0n, 2n ** 64n - 1n);
  assert.deepEqual(te.decode(te.encode(wide)), { data: wide, shape: [2], dtype: "uint64" });
  assert.deepEqual(te.decode(te.encode(new Int8Array(0))).shape, [0]);
  const expected = te.encode(Uint8Array.of(1, 2));
  const ofAnotherFrame = vm.runInNewContext("Uint8Array.of(1, 2)");
  for (const bytes of [Uint8ClampedArray.of(1, 2), Buffer.from([1, 2]), ofAnotherFrame]) {
    assert.deepEqual(te.encode(bytes), expected);
  }
});

test("a stream is any buffer", () => {
  const shifted = Buffer.from([0, ...DATA]).subarray(1);
  for (const data of [DATA.buffer, shifted, new DataView(DATA.buffer)]) {
    assert.deepEqual(te.decode(data).data, MATRIX.data);
  }
  const info = { shape: [6, 4], dtype: "int16", version: 3, chunks: 3, chunkShape: [2, 4] };
  assert.deepEqual(te.streamInfo(DATA), info);
});

test("results outlive the reuse of the buffer that they came from", () => {
  const [data, joined] = [DATA.slice(), te.pack([DATA])];
  const [packed, strings] = [new te.CompressedTensor(data), te.unpack(joined)];
  data.fill(0);
  joined.fill(0);
  assert.deepEqual([packed.slice().data, strings], [MATRIX.data, [DATA]]);
});

test("large integers that a float holds are taken", () => {
  const model = new te.Conditional("gaussian");
  const data = model.compress(BigInt64Array.of(2n ** 24n + 2n), { scale: 1 });
  assert.deepEqual(model.decompress(data, { scale: 1 }).data, Float32Array.of(2 ** 24 + 2));
});

test("slices are those of Python", () => {
  const packed = new te.CompressedTensor(DATA, { dtype: "uint8" });
  const check = ({ data, shape }, values, expectedShape) =>
    assert.deepEqual([data, shape], [Uint8Array.from(values), expectedShape]);
  check(packed.slice(-1), [20, 21, 22, 23], [4]);
  check(packed.slice(2, 3), [11], []);
  check(packed.slice([], 1), [1, 5, 9, 13, 17, 21], [6]);
  check(packed.slice([4], [null, -2]), [16, 17, 20, 21], [2, 2]);
  check(packed.slice([null, null, -5], [3, 0, -2]), [23, 21, 3, 1], [2, 2]);
  check(packed.slice([9, 99]), [], [0, 4]);
  check(packed.gather([5, 0]), [20, 21, 22, 23, 0, 1, 2, 3], [2, 4]);
  packed.free();
  packed.free();
  assert.throws(() => packed.slice(0), /was freed/);
});

test("errors name the cause", () => {
  const one = Int32Array.of(1);
  const model = new te.Conditional("gaussian");
  const wide = new te.Conditional("gaussian", { dtype: "float64" });
  const loc = BigInt64Array.of(2n ** 53n + 1n);
  for (const [call, type, message] of [
    [() => te.encode([1, 2]), TypeError, /values must be a typed array/],
    [() => te.encode({ data: one, shape: [2] }), RangeError, /shape \[2\], but 1 values/],
    [() => te.encode({ data: one, dtype: "float16" }), TypeError, /needs Uint16Array/],
    [() => te.encode(one, { chunk_shape: [1] }), TypeError, /no option chunk_shape/],
    [() => te.encode(one, TABLES), TypeError, /options must be an object/],
    [() => te.encode(one, { tables: TABLES.data }), TypeError, /tables must be a Tables/],
    [() => te.encode(one, { tables: TABLES, indexes: [0.5] }), RangeError, /must be an integer/],
    [() => te.encode(one, { tables: TABLES, indexes: 2 }), RangeError, /indexes/],
    [() => te.encode(Float32Array.of(1), { tolerance: 0 }), RangeError, /tolerance/],
    [() => te.decode("text"), TypeError, /data must be a Uint8Array/],
    [() => te.decode(DATA, { dtype: "int" }), TypeError, /dtype must be one of/],
    [() => te.decode(DATA, { maxElements: 23 }), RangeError, /max_elements/],
    [() => te.decode(DATA.subarray(0, -1)), te.DataLossError, /stream/],
    [() => te.unpack(te.pack([one]), { tag: "other" }), te.DataLossError, /tag/],
    [() => te.Tables.gaussian([1, -0.1]), RangeError, /-0\.1\b/],
    [() => te.Tables.fromPmf([1, 1], 2 ** 31), RangeError, /does not fit int32/],
    [() => new te.CompressedTensor(DATA).slice(6), RangeError, /index 6 is out of range/],
    [() => model.compress([1], {}), TypeError, /scale/],
    [() => model.compress(Int32Array.of(2 ** 24 + 1), { scale: 1 }), RangeError, /would round/],
    [() => wide.compress([0], { scale: 1, loc }), RangeError, /loc holds the integer/],
  ]) {
    assert.throws(call, (error) => error instanceof type && message.test(error.message), `${call}`);
  }
});

test("the module goes on after running out of memory", () => {
  const tables = te.Tables.gaussian([1]);
  for (const size of [2 ** 29 - 1, 2 ** 30, 2 ** 32 + 1]) {
    const options = { tables, shape: [size], maxElements: size, bare: true };
    assert.throws(() => te.decode(new Uint8Array(0), options), /out of memory/);
  }
  assert.deepEqual(te.decode(DATA).data, MATRIX.data);
});

test("calls leave no memory behind", () => {
  const values = Float32Array.from({ length: 50_000 }, Math.sin);
  const work = () => {
    const data = te.encode(values);
    const packed = new te.CompressedTensor(data);
    packed.slice([5, 900]);
    packed.free();
    assert.throws(() => te.decode(data.with(-9, ~data.at(-9))), te.DataLossError);
    assert.throws(() => new te.CompressedTensor(data, { shape: [1] }), RangeError);
  };
  for (let i = 0; i < 5; ++i) work();
  const size = c.memory.buffer.byteLength;
  for (let i = 0; i < 2 * size / values.byteLength; ++i) work();
  assert.equal(c.memory.buffer.byteLength, size);
});

test("the page's decoder reads a photo that the Python example wrote", () => {
  const file = readFileSync(new URL("../../../tests/data/examples/photo.te", import.meta.url));
  const { rgba, width, height } = decodePhoto(file);
  // Of skimage.data.astronaut()[100:131, 200:245], made opaque RGBA by Pillow.
  const expected = "93fc0af606b5901a0742cd6a480b649ecedca6bb6da0fdb1d7bec2196671c417";
  assert.deepEqual([width, height], [45, 31]);
  assert.equal(createHash("sha256").update(rgba).digest("hex"), expected);
});

test("the examples in the manual run", async () => {
  const manual = new URL("../../../docs/guides/without-tensorflow.md", import.meta.url);
  const page = readFileSync(manual, "utf8");
  const code = [...page.matchAll(/^```js\n(.*?)^```/gms)].map((match) => match[1]).join("\n");
  assert.match(code, /assert/);
  const module = new URL("../../../build/lite/js/tf_entropy.js", import.meta.url);
  const located = code.replace('"tf-entropy"', `"${module}"`);
  await import(`data:text/javascript,${encodeURIComponent(located)}`);
});

test("a tensor is coded against a base", () => {
  const data = Float32Array.from({ length: 6000 }, (_, i) => Math.sin(i * i));
  const base = { data, shape: [60, 100] };
  const values = { data: data.with(4321, 7), shape: [60, 100], dtype: "float32" };
  const stream = te.encode(values, { base, chunkShape: [20, null] });
  assert.ok(stream.length < 500);
  assert.deepEqual(te.decode(stream, { base }), values);
  assert.throws(() => te.decode(stream), /base is missing/);
  assert.throws(() => te.encode(values, { base: data }), /base has shape/);
  assert.throws(() => te.encode(values, { base: [1] }), /base must be a typed array/);

  const packed = new te.CompressedTensor(stream, { base: { ...base, data: data.with(0, 7) } });
  assert.deepEqual(packed.slice(43).data, values.data.slice(4300, 4400));
  assert.throws(() => packed.slice(0), te.DataLossError);
});
