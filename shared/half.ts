// IEEE 754's 16-bit floats, which Node 20 has no array for.

export function fromHalf(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const special = fraction ? Number.NaN : Infinity;
  const size = exponent === 31 ? special : exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
  return bits >> 15 ? -size : size;
}

const single = new Float32Array(1);
const singleBits = new Uint32Array(single.buffer);

/** The nearest one to a value whose size is at most 65,504. A tie goes away from zero. */
export function toHalf(value: number): number {
  single[0] = value;
  const sign = (singleBits[0] >>> 16) & 0x8000;
  const size = singleBits[0] & 0x7fffffff;
  if (Math.abs(value) < 2 ** -14) return sign | Math.round(Math.abs(value) * 2 ** 24);
  return sign | (((size + 0x1000) >>> 13) - ((127 - 15) << 10));
}
