import { Arena, Handle } from "./native.js";
import { asFloats, asIntegers, placeIn } from "./tensors.js";
import type { Bytes, Numbers } from "./tensors.js";

/** In the order of the C API's te_distribution. */
export const DISTRIBUTIONS = ["gaussian", "laplace", "logistic"] as const;
export type Distribution = (typeof DISTRIBUTIONS)[number];

/**
 * A numbered list of coding tables, prepared once, and the same on every machine. Any int32 can be
 * coded with any table; one that the table does not cover costs more.
 */
export class Tables extends Handle {
  /** @param data The `data` of other tables, from any language. */
  constructor(data: Bytes);
  /** @internal */
  constructor(make: Maker);
  constructor(source: Bytes | Maker) {
    super();
    const parse: Maker = (arena) =>
      arena.make("te_tables_parse", arena.struct(...arena.bytes(source as Bytes, "data")));
    this.own(Arena.during(typeof source === "function" ? source : parse), "te_tables_free");
  }

  /** The tables in their stored form. */
  get data(): Uint8Array {
    return Arena.during((arena) => arena.bytesOf("te_tables_data", this.address));
  }

  /** One table per standard deviation, for a zero-mean Gaussian rounded to integers. */
  static gaussian(scales: Numbers): Tables {
    return fromScales("gaussian", scales);
  }

  /** As `gaussian`, for the density `exp(-abs(x) / scale) / (2 * scale)`. */
  static laplace(scales: Numbers): Tables {
    return fromScales("laplace", scales);
  }

  /** As `gaussian`, for the cumulative distribution `sigmoid(x / scale)`. */
  static logistic(scales: Numbers): Tables {
    return fromScales("logistic", scales);
  }

  /**
   * One table for each row on the last axis: probabilities or counts, which need not sum to one.
   * Plain numbers are rounded to float32, as in Python.
   * @param offsets The value that a row's first entry stands for: one in all, or one per row.
   */
  static fromPmf(pmf: Numbers, offsets: Numbers = 0): Tables {
    const given = Array.isArray(pmf) ? asFloats(pmf, "pmf", "float32") : pmf;
    const { data, shape } = asFloats(given, "pmf", "float64");
    const length = shape.at(-1);
    if (!length) throw new RangeError("pmf needs an axis with at least one symbol");
    const rows = data.length / length;
    const firsts = Array.from<number | bigint, number>(asIntegers(offsets, "offsets").data, Number);
    if (firsts.length !== 1 && firsts.length !== rows) {
      throw new RangeError(`offsets has ${firsts.length} entries, but pmf has ${rows} rows`);
    }
    if (firsts.some((first) => first !== (first | 0))) {
      throw new RangeError("offsets has a value that does not fit int32");
    }
    return new Tables((arena) =>
      arena.make(
        "te_tables_from_pmf",
        arena.copy(data),
        arena.integers(Array(rows).fill(length)),
        arena.copy(Int32Array.from({ length: rows }, (_, row) => firsts[row % firsts.length])),
        rows,
      ),
    );
  }

  /** The tables that suit `values`: one, or one for each index from 0 to the largest. */
  static fromData(values: Numbers, indexes?: Numbers): Tables {
    return new Tables((arena) =>
      arena.make(
        "te_tables_from_data",
        arena.tensor(asIntegers(values, "values")),
        indexesField(arena, indexes),
      ),
    );
  }
}

type Maker = (arena: Arena) => number;

function fromScales(distribution: Distribution, scales: Numbers): Tables {
  const kind = placeIn(DISTRIBUTIONS, distribution, "distribution");
  const { data } = asFloats(scales, "scales", "float32");
  return new Tables((arena) =>
    arena.make("te_tables_from_scales", kind, arena.copy(data), data.length),
  );
}

/** @internal */
export function tablesField(tables: Tables | undefined): number {
  if (tables === undefined) return 0;
  if (tables instanceof Tables) return tables.address;
  throw new TypeError("tables must be a Tables; make one from stored bytes with new Tables(data)");
}

/** @internal */
export function indexesField(arena: Arena, indexes: Numbers | undefined): number {
  return indexes === undefined ? 0 : arena.tensor(asIntegers(indexes, "indexes"));
}
