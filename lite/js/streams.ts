import { Arena, typeNumber } from "./native.js";
import type { StreamInfo } from "./native.js";
import { indexesField, tablesField } from "./tables.js";
import type { Tables } from "./tables.js";
import { asBytes, asInteger, asList, asReal, asTensor, refuseOthers } from "./tensors.js";
import type { Bytes, DType, Numbers, Shape, Tensor, TensorLike } from "./tensors.js";

export interface Model {
  /** With tables, values are integers that fit int32. Without, the stream carries its own. */
  tables?: Tables;
  /** The number of each value's table; needed unless there is one. Broadcasts to the values. */
  indexes?: Numbers;
  /** An earlier version of the values, so that only changes are coded. Not with `tables`. */
  base?: TensorLike;
}

export interface EncodeOptions extends Model {
  /** The tiles that a slice decodes one by one. By default only large tensors are cut. */
  chunkShape?: Shape;
  /** For floats: each finite value comes back within this distance, not exactly. */
  tolerance?: number;
  /** Write no header and no checksum, for items of a few bytes. Needs `tables`. */
  bare?: boolean;
}

export interface Limits {
  /** The shape that the stream must have. */
  shape?: Shape;
  /** Refuses to decode more values than this in a call: 2^30 by default. */
  maxElements?: number;
}

export interface ReadOptions<T extends DType = DType> extends Model, Limits {
  /** By default the type that was encoded. Integers go to any integer type that holds them. */
  dtype?: T;
}

export interface DecodeOptions<T extends DType = DType> extends ReadOptions<T> {
  /** As for `encode`. It needs the whole `shape`, and gives int32 by default. */
  bare?: boolean;
}

/** Entropy-codes one tensor, into the bytes that the TensorFlow ops give for it. */
export function encode(values: TensorLike, options: EncodeOptions = {}): Uint8Array {
  const { tables, indexes, base, chunkShape, tolerance, bare, ...others } = asOptions(options);
  refuseOthers(others);
  return Arena.during((arena) => {
    const fields = arena.struct(
      tablesField(tables),
      indexesField(arena, indexes),
      ...arena.shape(chunkShape, "chunkShape"),
      tolerance === undefined ? 0 : arena.copy(Float64Array.of(asReal(tolerance, "tolerance"))),
      Boolean(bare),
      baseField(arena, base),
    );
    const tensor = arena.tensor(asTensor(values, "values"));
    return arena.result<"uint8">("te_encode", tensor, fields).data;
  });
}

/**
 * Returns the values that `encode` was given, from a stream of any version.
 * @throws DataLossError if it is damaged, or was written with other tables, indexes or base.
 */
export function decode<T extends DType>(data: Bytes, options: DecodeOptions<T> = {}): Tensor<T> {
  return Arena.during((arena) =>
    arena.result("te_decode", arena.struct(...arena.bytes(data, "data")), decoding(arena, options)),
  );
}

/** Reads and verifies the header of a stream. Decodes nothing. */
export function streamInfo(data: Bytes): StreamInfo {
  return Arena.during((arena) => arena.streamInfo(arena.struct(...arena.bytes(data, "data"))));
}

export interface PackOptions {
  /** A model's name or hash. The checksum covers it, and it is not stored. */
  tag?: string | Bytes;
}

/** Joins strings into one, under one checksum. */
export function pack(strings: readonly Bytes[], options: PackOptions = {}): Uint8Array {
  return Arena.during((arena) => {
    const each = asList(strings, "strings").map((one, i) => arena.bytes(one, `strings[${i}]`));
    const all = arena.copy(Int32Array.from(each.flat()));
    return arena.result<"uint8">("te_pack", all, each.length, tagField(arena, options)).data;
  });
}

/**
 * Returns the strings that `pack` was given.
 * @throws DataLossError if it is damaged, or was packed with another tag.
 */
export function unpack(data: Bytes, options: PackOptions = {}): Uint8Array[] {
  const bytes = asBytes(data, "data");
  const { data: places, shape } = Arena.during((arena) => {
    const packed = arena.struct(...arena.bytes(bytes, "data"));
    return arena.result<"int64">("te_unpack", packed, tagField(arena, options));
  });
  return Array.from({ length: shape[0] }, (_, i) =>
    bytes.slice(Number(places[2 * i]), Number(places[2 * i] + places[2 * i + 1])),
  );
}

function baseField(arena: Arena, base: TensorLike | undefined): number {
  return base === undefined ? 0 : arena.tensor(asTensor(base, "base"));
}

function tagField(arena: Arena, options: PackOptions): number {
  const { tag = "", ...others } = asOptions(options);
  refuseOthers(others);
  const bytes = typeof tag === "string" ? new TextEncoder().encode(tag) : tag;
  return arena.struct(...arena.bytes(bytes, "tag"));
}

/** @internal Python takes the tables where this takes the options. */
export function asOptions<T extends object>(options: T): T {
  if (typeof options === "object" && options !== null && !("free" in options)) return options;
  throw new TypeError("the options must be an object, such as {tables, indexes}");
}

/** @internal */
export function maxElementsField(arena: Arena, maxElements: number | undefined): number {
  return maxElements === undefined ? 0 : arena.integers([asInteger(maxElements, "maxElements")]);
}

/** @internal A te_decode_options. */
export function decoding(arena: Arena, options: DecodeOptions): number {
  const { tables, indexes, base, dtype, shape, maxElements, bare, ...others } = asOptions(options);
  refuseOthers(others);
  return arena.struct(
    tablesField(tables),
    indexesField(arena, indexes),
    typeNumber(dtype),
    ...arena.shape(shape, "shape"),
    maxElementsField(arena, maxElements),
    Boolean(bare),
    baseField(arena, base),
  );
}
