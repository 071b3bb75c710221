// Loads the WebAssembly module, and calls the C API in it. Arguments are copied into its memory and
// results out of it. That memory moves when it grows, so no view of it is kept across a call.

import { arrayType, asBytes, asInteger, asList, DTYPES, placeIn } from "./tensors.js";
import type { Bytes, DType, Shape, Tensor } from "./tensors.js";

/** Bytes that are damaged, or were written with another model. */
export class DataLossError extends Error {
  override name = "DataLossError";
}

type Address = number;
type Exports = Record<string, (...values: (number | bigint)[]) => number>;

const TE_DATA_LOSS = 2;
/** Offsets in te_output and te_info, which glue.cc checks. */
const OUTPUT = { data: 8, size: 16, type: 20, rank: 24, shape: 32, end: 2064 };
const INFO = { type: 0, version: 4, rank: 8, chunks: 16, shape: 24, chunkShape: 2056, end: 4088 };
/** Node's `fetch` reads no files. As a constant, the name is hidden from bundlers. */
const NODE_FILES = "node:fs/promises";

async function download(url: URL): Promise<BufferSource> {
  if (url.protocol === "file:") return (await import(NODE_FILES)).readFile(url);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot load ${url}: HTTP status ${response.status}`);
  return response.arrayBuffer();
}

function formatNumber(value: number, isFloat32: number, digits: Address): number {
  let shortest = value;
  for (let count = 9; isFloat32 && count > 0; --count) {
    const rounded = Number(value.toPrecision(count));
    if (Math.fround(rounded) === value) shortest = rounded;
  }
  const text = new TextEncoder().encode(String(shortest));
  heap().set(text, digits);
  return text.length;
}

const { instance } = await WebAssembly.instantiate(
  await download(new URL("./tf_entropy.wasm", import.meta.url)),
  {
    env: { te_js_format_number: formatNumber, emscripten_notify_memory_growth() {} },
    // The C library asks for the environment, which is empty.
    wasi_snapshot_preview1: {
      environ_sizes_get(count: Address, size: Address): number {
        heap().fill(0, count, count + 4).fill(0, size, size + 4);
        return 0;
      },
      environ_get: () => 0,
      proc_exit(status: number): never {
        throw new WebAssembly.RuntimeError(`the module stopped with status ${status}`);
      },
    },
  },
);
const memory = instance.exports.memory as WebAssembly.Memory;
export const c = instance.exports as Exports;
c._initialize();
const context = c.te_context_new(1);

function heap(): Uint8Array {
  return new Uint8Array(memory.buffer);
}

function wordAt(address: Address): number {
  return new Int32Array(memory.buffer, address, 1)[0];
}

function sizesAt(address: Address, count: number): number[] {
  return Array.from(new BigInt64Array(memory.buffer, address, count), Number);
}

export function textAt(address: Address): string {
  return new TextDecoder().decode(heap().subarray(address, heap().indexOf(0, address)));
}

/** A te_type. */
export function typeNumber(dtype: DType | undefined): number {
  return dtype === undefined ? 0 : 1 + placeIn(DTYPES, dtype, "dtype");
}

/** What a stream's header says. */
export interface StreamInfo {
  shape: number[];
  /** The type that was encoded. */
  dtype: DType;
  version: number;
  /** How many chunks there are. */
  chunks: number;
  chunkShape: number[];
}

/** Memory of the module that is freed all at once. Structs go to the C API by their addresses. */
export class Arena {
  readonly #blocks: Address[] = [];

  /** Runs `body` with an arena that ends with it. */
  static during<T>(body: (arena: Arena) => T): T {
    const arena = new Arena();
    try {
      return body(arena);
    } finally {
      arena.free();
    }
  }

  free(): void {
    for (const block of this.#blocks.splice(0)) c.free(block);
  }

  copy(array: ArrayBufferView): Address {
    // A larger size would wrap around.
    const address = array.byteLength < 2 ** 31 ? c.malloc(array.byteLength || 1) : 0;
    if (address === 0) throw new RangeError("out of memory");
    this.#blocks.push(address);
    heap().set(asBytes(array, "an array"), address);
    return address;
  }

  /** A struct whose fields each take a 32-bit word. */
  struct(...fields: (number | boolean)[]): Address {
    return this.copy(Int32Array.from(fields, Number));
  }

  integers(values: readonly number[]): Address {
    return this.copy(BigInt64Array.from(values, BigInt));
  }

  /** The fields of a te_bytes. */
  bytes(value: Bytes, name: string): [Address, number] {
    const bytes = asBytes(value, name);
    return [this.copy(bytes), bytes.length];
  }

  /** The fields of a te_shape. */
  shape(shape: Shape | undefined, name: string): [number, Address] {
    if (shape === undefined) return [0, 0];
    const sizes = asList(shape, name).map((size) => asInteger(size ?? -1, `a size of ${name}`));
    return [sizes.length, this.integers(sizes)];
  }

  /** A te_tensor, or NULL. */
  tensor(tensor: Tensor | undefined): Address {
    if (tensor === undefined) return 0;
    const { data, dtype, shape } = tensor;
    return this.struct(this.copy(data), typeNumber(dtype), shape.length, this.integers(shape), 0);
  }

  /** Calls a function whose first parameter is the context. */
  call(name: string, ...values: number[]): void {
    const status = c[name](context, ...values);
    if (status === 0) return;
    const message = textAt(c.te_context_message(context));
    throw status === TE_DATA_LOSS ? new DataLossError(message) : new RangeError(message);
  }

  /** Calls a function whose last parameter receives an object. */
  make(name: string, ...values: number[]): Address {
    const object = this.struct(0);
    this.call(name, ...values, object);
    return wordAt(object);
  }

  /** Calls a function whose last parameter is a te_output. */
  result<T extends DType>(name: string, ...values: number[]): Tensor<T> {
    const fields = new Int32Array(OUTPUT.end / 4);
    fields[0] = c.te_js_allocator();
    const output = this.copy(fields);
    try {
      this.call(name, ...values, output);
      const dtype = DTYPES[wordAt(output + OUTPUT.type) - 1];
      const start = wordAt(output + OUTPUT.data);
      const bytes = heap().slice(start, start + wordAt(output + OUTPUT.size));
      const shape = sizesAt(output + OUTPUT.shape, wordAt(output + OUTPUT.rank));
      return { data: new (arrayType(dtype))(bytes.buffer), shape, dtype } as Tensor<T>;
    } finally {
      c.free(wordAt(output + OUTPUT.data));
    }
  }

  streamInfo(stream: Address): StreamInfo {
    const info = this.copy(new Uint8Array(INFO.end));
    this.call("te_stream_info", stream, info);
    const rank = wordAt(info + INFO.rank);
    return {
      shape: sizesAt(info + INFO.shape, rank),
      dtype: DTYPES[wordAt(info + INFO.type) - 1],
      version: wordAt(info + INFO.version),
      chunks: sizesAt(info + INFO.chunks, 1)[0],
      chunkShape: sizesAt(info + INFO.chunkShape, rank),
    };
  }

  /** Calls a function of one object that returns a te_bytes. */
  bytesOf(name: string, object: Address): Uint8Array {
    const bytes = this.struct(0, 0);
    c[name](bytes, object);
    return heap().slice(wordAt(bytes), wordAt(bytes) + wordAt(bytes + 4));
  }
}

const unreachable = new FinalizationRegistry((release: () => void) => release());

/** An object of the C API. */
export abstract class Handle {
  #address: Address = 0;
  #release = (): void => {};

  /** @internal `arena` holds what the object reads in place. */
  protected own(address: Address, freeName: string, arena?: Arena): void {
    this.#address = address;
    this.#release = releaser(address, freeName, arena);
    unreachable.register(this, this.#release, this);
  }

  /** @internal */
  get address(): Address {
    if (this.#address === 0) throw new TypeError(`this ${this.constructor.name} was freed`);
    return this.#address;
  }

  /** Gives its memory back now. The garbage collector does so too, but only between tasks. */
  free(): void {
    if (this.#address === 0) return;
    unreachable.unregister(this);
    this.#release();
    this.#address = 0;
  }
}

/** Made apart from the handle, which a closure in its method would keep alive. */
function releaser(address: Address, freeName: string, arena?: Arena): () => void {
  return () => {
    c[freeName](address);
    arena?.free();
  };
}
