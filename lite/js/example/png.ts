// A browser applies a colour profile only to a picture file, so this wraps a photo as a PNG.

import type { Photo } from "./photo.js";

// Older versions of TypeScript do not know this one.
declare const CompressionStream: new (format: string) => TransformStream;

const SIGNATURE = Uint8Array.of(137, 80, 78, 71, 13, 10, 26, 10);
const GREY_WITH_ALPHA = 4;
const RGB_WITH_ALPHA = 6;

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; ++bit) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

export async function toPng(photo: Photo, profile: Uint8Array): Promise<Blob> {
  const { rgba, width, height, isGrey } = photo;
  // A grey profile needs grey pixels, for which blue and alpha serve.
  const samples = isGrey ? rgba.filter((_, i) => i % 4 >= 2) : rgba;
  const row = samples.length / height;
  const rows = new Uint8Array(height * (1 + row)); // Each begins with a 0, for "not filtered".
  for (let y = 0; y < height; ++y) {
    rows.set(samples.subarray(y * row, (y + 1) * row), y * (1 + row) + 1);
  }
  const kind = Uint8Array.of(8, isGrey ? GREY_WITH_ALPHA : RGB_WITH_ALPHA, 0, 0, 0);
  return new Blob([
    SIGNATURE,
    await chunk("IHDR", bigEndian(width), bigEndian(height), kind),
    await chunk("iCCP", "profile\0\0", await deflate(profile)),
    await chunk("IDAT", await deflate(rows)),
    await chunk("IEND"),
  ]);
}

async function chunk(name: string, ...parts: BlobPart[]): Promise<Blob> {
  const bytes = new Uint8Array(await new Blob([name, ...parts]).arrayBuffer());
  const crc = bytes.reduce((sum, byte) => CRC_TABLE[(sum ^ byte) & 255] ^ (sum >>> 8), -1);
  return new Blob([bigEndian(bytes.length - name.length), bytes, bigEndian(~crc)]);
}

function bigEndian(value: number): BlobPart {
  return Uint8Array.of(value >>> 24, value >>> 16, value >>> 8, value);
}

function deflate(bytes: Uint8Array): Promise<Blob> {
  const stream = new Blob([bytes.slice()]).stream();
  return new Response(stream.pipeThrough(new CompressionStream("deflate"))).blob();
}
