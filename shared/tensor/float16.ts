// IEEE 754's 16-bit floats, which Node 20 has no array for.

export function fromFloat16(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const special = fraction ? Number.NaN : Infinity;
  const magnitude = exponent === 31 ? special : exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
  return bits >> 15 ? -magnitude : magnitude;
}

const float32Scratch = new Float32Array(1);
const float32Bits = new Uint32Array(float32Scratch.buffer);

/** The nearest one to a value whose size is at most 65,504. A tie goes away from zero. */
export function toFloat16(value: number): number {
  float32Scratch[0] = value;
  const sign = (float32Bits[0] >>> 16) & 0x8000;
  const magnitude = float32Bits[0] & 0x7fffffff;
  if (Math.abs(value) < 2 ** -14) return sign | Math.round(Math.abs(value) * 2 ** 24);
  return sign | (((magnitude + 0x1000) >>> 13) - ((127 - 15) << 10));
}
