import { Arena, Handle } from "./native.js";
import { decoding } from "./streams.js";
import type { ReadOptions } from "./streams.js";
import { asInteger, asIntegers, asList } from "./tensors.js";
import type { Bytes, DType, Numbers, Tensor } from "./tensors.js";

/**
 * What to take along one axis, as in Python. A number picks one place, and drops the axis.
 * `[start, stop, step]` is a slice, whose parts may be null or left out. Negative places count
 * from the end.
 */
export type Index = number | readonly [(number | null)?, (number | null)?, (number | null)?];

/** A stream whose parts are decoded and verified on demand. It copies the stream and the base. */
export class CompressedTensor<T extends DType = DType> extends Handle {
  readonly shape: readonly number[];
  readonly dtype: T;

  /** @param data A stream from `encode`, whose `chunkShape` decides how much an access decodes. */
  constructor(data: Bytes, options: ReadOptions<T> = {}) {
    super();
    const arena = new Arena();
    try {
      const stream = arena.struct(...arena.bytes(data, "data"));
      const fields = decoding(arena, options);
      const info = arena.streamInfo(stream);
      this.shape = Object.freeze(info.shape);
      this.dtype = options.dtype ?? (info.dtype as T);
      this.own(arena.make("te_compressed_open", stream, fields), "te_compressed_free", arena);
    } catch (error) {
      arena.free();
      throw error;
    }
  }

  /** `slice(3, [10, 20])` is Python's `[3, 10:20]`. The axes that are left are taken whole. */
  slice(...key: Index[]): Tensor<T> {
    if (key.length > this.shape.length) {
      throw new RangeError(`too many indexes: ${key.length} for ${this.shape.length} axes`);
    }
    const ranges = key.flatMap((index, axis) => rangeOf(index, axis, this.shape[axis]));
    const values = Arena.during((arena) =>
      arena.result<T>("te_compressed_slice", this.address, arena.integers(ranges), key.length),
    );
    return { ...values, shape: values.shape.filter((_, axis) => typeof key[axis] !== "number") };
  }

  /** Picks along the first axis, decoding each chunk once. `rows` has no negatives. */
  gather(rows: Numbers): Tensor<T> {
    return Arena.during((arena) =>
      arena.result("te_compressed_gather", this.address, arena.tensor(asIntegers(rows, "rows"))),
    );
  }
}

/** The fields of a te_range. */
function rangeOf(index: Index, axis: number, size: number): number[] {
  const name = `the index of axis ${axis}`;
  if (typeof index === "number") {
    if (asInteger(index, name) < -size || index >= size) {
      throw new RangeError(`index ${index} is out of range for axis ${axis} of size ${size}`);
    }
    const place = index < 0 ? index + size : index;
    return [place, place + 1, 1];
  }
  const [start, stop, step, ...more] = asList(index, `${name}, if not a number,`).map((part) =>
    part === null || part === undefined ? undefined : asInteger(part, `a part of ${name}`),
  );
  if (more.length > 0) throw new RangeError(`${name} has more than a start, a stop and a step`);
  const backwards = (step ?? 1) < 0;
  return [start ?? (backwards ? -1 : 0), stop ?? (backwards ? -size - 1 : size), step ?? 1];
}
