// The decoder of examples/lossless_photo.py, for photo.html.

import { decode, streamInfo, Tables, unpack } from "../tf_entropy.js";

/** The side of the squares of pixels that share a context. */
const BLOCK = 4;

export interface Photo {
  rgba: Uint8ClampedArray;
  width: number;
  height: number;
  /** The ICC profile that says which colours the numbers stand for. Without one they are sRGB. */
  profile?: Uint8Array;
  isGrey: boolean;
}

export function decodePhoto(file: ArrayBuffer | Uint8Array): Photo {
  const [storedTables, side, pixels, profile] = unpack(file, { tag: "lossless photo" });
  const { shape } = streamInfo(pixels);
  const [height, width, channels] = shape;

  // Each block of each channel has a context, which names the table of its residuals.
  const blocks = [Math.ceil(height / BLOCK), Math.ceil(width / BLOCK), channels];
  const eachChannel = Array.from({ length: channels }, (_, channel) => channel);
  const contexts = decode(side, { indexes: eachChannel, shape: blocks, dtype: "uint8" }).data;
  const indexes = new Uint8Array(height * width * channels);
  for (let y = 0, i = 0; y < height; ++y) {
    for (let x = 0; x < width; ++x) {
      const block = Math.floor(y / BLOCK) * blocks[1] + Math.floor(x / BLOCK);
      for (let c = 0; c < channels; ++c) indexes[i++] = contexts[block * channels + c];
    }
  }

  const tables = new Tables(storedTables);
  const residuals = decode(pixels, { tables, indexes: { data: indexes, shape }, dtype: "int8" });
  tables.free();

  // Sums down and across undo the prediction. They wrap around, as the encoder's differences did.
  const samples = new Uint8Array(residuals.data.buffer);
  const row = width * channels;
  for (let i = row; i < samples.length; ++i) samples[i] += samples[i - row];
  for (let start = 0; start < samples.length; start += row) {
    for (let i = start + channels; i < start + row; ++i) samples[i] += samples[i - channels];
  }
  return { rgba: toRgba(samples, channels), width, height, profile, isGrey: channels < 3 };
}

/** From grey or RGB, each with or without alpha. Red and blue were coded less green. */
function toRgba(samples: Uint8Array, channels: number): Uint8ClampedArray {
  const rgba = new Uint8Array((samples.length / channels) * 4);
  const isGrey = channels < 3;
  for (let from = 0, to = 0; from < samples.length; from += channels, to += 4) {
    const green = samples[isGrey ? from : from + 1];
    rgba[to] = isGrey ? green : samples[from] + green;
    rgba[to + 1] = green;
    rgba[to + 2] = isGrey ? green : samples[from + 2] + green;
    rgba[to + 3] = channels % 2 === 0 ? samples[from + channels - 1] : 255;
  }
  return new Uint8ClampedArray(rgba.buffer);
}
