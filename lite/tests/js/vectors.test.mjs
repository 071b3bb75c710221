// The shared vectors, and those of write_long_vectors.py.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

import * as te from "../../../build/lite/js/tf_entropy.js";
import { arrayType } from "../../../build/lite/js/tensors.js";

const ROOT = new URL("../../../", import.meta.url);
const NOT_IN_JAVASCRIPT = ["mixture", "range", "stepwise", "cdf"];

let folder;
const read = (name) => new Uint8Array(readFileSync(new URL(name, folder)));
const numbers = (text) => text?.split(",").filter(Boolean).map(Number);
const bits = ({ data, ...rest }) => ({ bytes: new Uint8Array(data.buffer), ...rest });
const model = ({ tables, indexes, base }) => ({
  tables: tables && new te.Tables(read(tables)),
  indexes: tensor(indexes),
  base: tensor(base),
});
const dataLoss = (words) => (error) =>
  error instanceof te.DataLossError && error.message.includes(words.replaceAll("_", " "));

function tensor(text) {
  if (text === undefined) return undefined;
  const [name, dtype, shape] = text.split(":");
  return { data: new (arrayType(dtype))(read(name).buffer), shape: numbers(shape), dtype };
}

const checks = {
  stream(vector) {
    const [data, values, bare] = [read(vector.data), tensor(vector.values), "bare" in vector];
    const told = bare ? { shape: values.shape, dtype: values.dtype, bare } : {};
    assert.deepEqual(bits(te.decode(data, { ...model(vector), ...told })), bits(values));
    if (!bare) {
      assert.deepEqual(bits(new te.CompressedTensor(data, model(vector)).slice()), bits(values));
    }
    if (!vector.input) return;
    const [chunkShape, tolerance] = [numbers(vector.chunk_shape), numbers(vector.tolerance)?.[0]];
    const options = { ...model(vector), chunkShape, tolerance, bare };
    assert.deepEqual(te.encode(tensor(vector.input), options), data);
  },

  damaged(vector) {
    assert.throws(() => te.decode(read(vector.data), model(vector)), dataLoss(vector.message));
  },

  damaged_pack({ data, tag, message }) {
    assert.throws(() => te.unpack(read(data), { tag }), dataLoss(message));
  },

  tables({ data, distribution, scales, pmf, offsets, values, indexes }) {
    let tables;
    if (scales) tables = te.Tables[distribution](tensor(scales));
    else if (pmf) tables = te.Tables.fromPmf(tensor(pmf), tensor(offsets));
    else tables = te.Tables.fromData(tensor(values), tensor(indexes));
    assert.deepEqual(tables.data, read(data));
  },

  conditional({ data, distribution, scale_range, y, y_hat, bare, ...tensors }) {
    const { shape, dtype } = tensor(y_hat);
    const coder = new te.Conditional(distribution, { scaleRange: numbers(scale_range), dtype });
    const conditions = { bare: Boolean(bare) };
    for (const [name, text] of Object.entries(tensors)) conditions[name] = tensor(text);
    if (y) assert.deepEqual(coder.compress(tensor(y), conditions), read(data));
    const decoded = coder.decompress(read(data), { ...conditions, shape });
    assert.deepEqual(bits(decoded), bits(tensor(y_hat)));
  },

  pack({ data, strings, tag }) {
    const each = strings.split(",").filter(Boolean).map(read);
    assert.deepEqual(te.pack(each, { tag }), read(data));
    assert.deepEqual(te.unpack(read(data), { tag }), each);
  },
};

for (const path of ["tests/vectors/", "build/lite/vectors/"]) {
  for (const line of readFileSync(new URL(`${path}manifest.txt`, ROOT), "utf8").split(/\r?\n/)) {
    const [kind, ...fields] = line.split(" ");
    if (kind === "" || kind.startsWith("#") || NOT_IN_JAVASCRIPT.includes(kind)) continue;
    if (fields.includes("passes=1")) continue;
    test(`${kind} ${fields[0]}`, () => {
      folder = new URL(path, ROOT);
      checks[kind](Object.fromEntries(fields.map((field) => field.split("="))));
    });
  }
}
