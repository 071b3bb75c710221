// Tensors as typed arrays, and the checks on arguments that the C API cannot make.

/** The array that holds each type, in the order of the C API's te_type. */
const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  float8_e4m3fn: Uint8Array,
  float8_e5m2: Uint8Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** Floats of 8 and 16 bits are held as their bits, and a bool as a byte of 0 or 1. */
export type DType = keyof typeof ARRAYS;
export type ArrayOf<T extends DType> = (typeof ARRAYS)[T]["prototype"];
export type TypedArray = ArrayOf<DType> | Uint8ClampedArray;

/** Values in row-major order. */
export interface Tensor<T extends DType = DType> {
  data: ArrayOf<T>;
  shape: number[];
  dtype: T;
}

/** By default a typed array is a vector of its own type. */
export type TensorLike =
  | TypedArray
  | { data: TypedArray; shape?: readonly number[]; dtype?: DType };

/** For an argument whose type is not stored, a number or a flat list will do too. */
export type Numbers = TensorLike | number | readonly number[];

/** Sizes, with null for one that is left open. */
export type Shape = readonly (number | null)[];

export type Bytes = ArrayBufferLike | ArrayBufferView;

export const DTYPES = Object.keys(ARRAYS) as DType[];

export function arrayType(dtype: DType): (typeof ARRAYS)[DType] {
  return ARRAYS[DTYPES[placeIn(DTYPES, dtype, "dtype")]];
}

export function placeIn<T extends string>(choices: readonly T[], choice: T, name: string): number {
  if (choices.includes(choice)) return choices.indexOf(choice);
  throw new TypeError(`${name} must be one of ${choices.join(", ")}, not ${String(choice)}`);
}

/** Unlike `instanceof`, this also knows the arrays of another frame. */
function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function asTensor(value: TensorLike, name: string): Tensor {
  const given = ArrayBuffer.isView(value) ? { data: value } : value;
  const kind = kindOf(given?.data).replace("Clamped", "");
  const natural = DTYPES.find((dtype) => ARRAYS[dtype].name === kind);
  if (natural === undefined) {
    throw new TypeError(`${name} must be a typed array, or {data, shape} with one as its data`);
  }
  const { data, shape = [data.length], dtype = natural } = given;
  const needed = arrayType(dtype).name;
  if (needed !== kind) {
    throw new TypeError(`${name} holds ${dtype}, which needs ${needed}, not ${kind}`);
  }
  const sizes = asList(shape, `the shape of ${name}`).map((size) =>
    asInteger(size, `a size of ${name}`),
  );
  if (sizes.reduce((count, size) => count * size, 1) !== data.length) {
    throw new RangeError(`${name} has shape [${sizes.join(", ")}], but ${data.length} values`);
  }
  return { data: data as ArrayOf<DType>, shape: sizes, dtype };
}

/** Plain numbers become float64, which holds each exactly. */
function asNumbers(value: Numbers, name: string): Tensor {
  if (typeof value === "number") return { ...asNumbers([value], name), shape: [] };
  if (!Array.isArray(value)) return asTensor(value as TensorLike, name);
  if (value.findIndex((each) => typeof each !== "number") >= 0) {
    throw new TypeError(`${name} must be a flat list of numbers; give more axes as {data, shape}`);
  }
  return asTensor(Float64Array.from(value), name);
}

export function asIntegers(value: Numbers, name: string): Tensor {
  const { data, shape, dtype } = asNumbers(value, name);
  if (dtype.includes("int")) return { data, shape, dtype };
  if (typeof value === "number" || Array.isArray(value)) {
    const integers = Array.from(data as Float64Array, (each) => BigInt(asInteger(each, name)));
    return { data: BigInt64Array.from(integers), shape, dtype: "int64" };
  }
  throw new TypeError(`${name} must hold integers, not ${dtype}`);
}

/** Rounds to `dtype`. */
export function asFloats<T extends "float32" | "float64">(
  value: Numbers,
  name: string,
  dtype: T,
): Tensor<T> {
  const tensor = asNumbers(value, name);
  if (tensor.dtype === dtype) return tensor as Tensor<T>;
  if (!/int|float(32|64)/.test(tensor.dtype)) {
    throw new TypeError(`${name} must hold integers, float32 or float64, not ${tensor.dtype}`);
  }
  const reals = Float64Array.from<number | bigint>(tensor.data, Number);
  const data = dtype === "float32" ? new Float32Array(reals) : reals;
  return { data, shape: tensor.shape, dtype } as Tensor<T>;
}

/** As `asFloats`, but an array of integers must not be rounded. */
export function asExactFloats<T extends "float32" | "float64">(
  value: Numbers,
  name: string,
  dtype: T,
): Tensor<T> {
  const given = asNumbers(value, name);
  const floats = asFloats(given, name, dtype);
  if (!given.dtype.includes("int")) return floats;
  for (let i = 0; i < given.data.length; ++i) {
    // Unlike `!==`, this compares a bigint with a number by value.
    if (given.data[i] != floats.data[i]) {
      const integer = given.data[i];
      throw new RangeError(`${name} holds the integer ${integer}, which ${dtype} would round`);
    }
  }
  return floats;
}

export function asBytes(value: Bytes, name: string): Uint8Array {
  if (ArrayBuffer.isView(value)) {
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  }
  if (kindOf(value).endsWith("ArrayBuffer")) return new Uint8Array(value);
  throw new TypeError(`${name} must be a Uint8Array or an ArrayBuffer, not ${kindOf(value)}`);
}

export function asList<T>(value: readonly T[], name: string): T[] {
  if (Array.isArray(value)) return [...value];
  throw new TypeError(`${name} must be a list, not ${kindOf(value)}`);
}

export function asReal(value: unknown, name: string): number {
  if (typeof value === "number") return value;
  throw new TypeError(`${name} must be a number, not ${kindOf(value)}`);
}

export function asInteger(value: unknown, name: string): number {
  if (Number.isSafeInteger(asReal(value, name))) return value as number;
  throw new RangeError(`${name} must be an integer below 2^53, not ${value}`);
}

/** Takes what is left of an object of options. A misspelt one would change the result unnoticed. */
export function refuseOthers(others: object): void {
  for (const name of Object.keys(others)) throw new TypeError(`there is no option ${name}`);
}
