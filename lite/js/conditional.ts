import { Arena, Handle } from "./native.js";
import { asOptions, maxElementsField } from "./streams.js";
import type { Limits } from "./streams.js";
import { DISTRIBUTIONS } from "./tables.js";
import type { Distribution } from "./tables.js";
import { asExactFloats, asList, asReal, asTensor, placeIn, refuseOthers } from "./tensors.js";
import type { Bytes, Numbers, Tensor, TensorLike } from "./tensors.js";

export type Real = "float32" | "float64";

export interface ConditionalOptions<T extends Real> {
  /** Scales are clamped to this range, which must lie within 1e-3 to 1e6. */
  scaleRange?: readonly [number, number];
  /** Of the arithmetic and the result. Only a layer that is float64 needs more than float32. */
  dtype?: T;
}

/** These broadcast with `y`, and the decoder needs the encoder's. */
export interface Conditions {
  /** In units of `y`. */
  scale: Numbers;
  loc?: Numbers;
  /** The width of a bin. */
  step?: Numbers;
  /** A byte for each value: 1 to code it, or 0 to leave it out and decode it as 0. */
  where?: TensorLike;
  /** As for `encode`. `decompress` then needs the whole `shape`. */
  bare?: boolean;
}

/** Codes real values, each with a scale and a location of its own, as the Keras layers do. */
export class Conditional<T extends Real = "float32"> extends Handle {
  readonly dtype: T;

  constructor(distribution: Distribution, options: ConditionalOptions<T> = {}) {
    super();
    const { scaleRange = [0.11, 256], dtype = "float32" as T, ...others } = asOptions(options);
    refuseOthers(others);
    placeIn(["float32", "float64"], dtype, "dtype");
    this.dtype = dtype;
    const kind = placeIn(DISTRIBUTIONS, distribution, "distribution");
    const bounds = asList(scaleRange, "scaleRange").map((end) => asReal(end, "each of scaleRange"));
    if (bounds.length !== 2) throw new RangeError("scaleRange must be two numbers");
    const model = Arena.during((arena) => arena.make("te_conditional_new", kind, ...bounds));
    this.own(model, "te_conditional_free");
  }

  /** Codes `round((y - loc) / step)`, ties to even. */
  compress(y: Numbers, conditions: Conditions): Uint8Array {
    return Arena.during((arena) => {
      const values = arena.tensor(asExactFloats(y, "y", this.dtype));
      const fields = this.#conditions(arena, conditions);
      return arena.result<"uint8">("te_conditional_compress", this.address, values, fields).data;
    });
  }

  /** Returns `round((y - loc) / step) * step + loc`. */
  decompress(data: Bytes, options: Conditions & Limits): Tensor<T> {
    const { shape, maxElements, ...conditions } = asOptions(options);
    return Arena.during((arena) =>
      arena.result(
        "te_conditional_decompress",
        this.address,
        arena.struct(...arena.bytes(data, "data")),
        this.#conditions(arena, conditions),
        arena.struct(...arena.shape(shape, "shape")),
        maxElementsField(arena, maxElements),
      ),
    );
  }

  /** A te_conditions. */
  #conditions(arena: Arena, conditions: Conditions): number {
    const { scale, loc, step, where, bare, ...others } = asOptions(conditions);
    refuseOthers(others);
    const reals = (value: Numbers | undefined, name: string): number =>
      value === undefined ? 0 : arena.tensor(asExactFloats(value, name, this.dtype));
    const mask = where === undefined ? undefined : asTensor(where, "where");
    return arena.struct(
      arena.tensor(asExactFloats(scale, "scale", this.dtype)),
      reals(loc, "loc"),
      reals(step, "step"),
      arena.tensor(mask?.dtype === "uint8" ? { ...mask, dtype: "bool" } : mask),
      Boolean(bare),
    );
  }
}
