import { expect } from 'vitest';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32 } from '../../shared/tensor/tensor.js';

export function randomTensor(shape, ...key) {
  const random = new SeededRandom(...key);
  return float32(
    range(countElements(shape)).map(() => random.normal()),
    shape,
  );
}

/** Same names, types and shapes, and no value further off than `tolerance` times the larger of 1 and its tensor's largest. */
export function expectClose(actual, expected, tolerance) {
  expect(Object.keys(actual).sort()).toEqual(Object.keys(expected).sort());
  for (const [name, { dtype, shape, data }] of Object.entries(expected)) {
    expect(actual[name].dtype, name).toBe(dtype);
    expect(actual[name].shape, name).toEqual(shape);
    const scale = data.reduce((largest, value) => Math.max(largest, Math.abs(value)), 1);
    const gap = Array.from(data).reduce(
      (largest, value, i) => Math.max(largest, Math.abs(value - actual[name].data[i])),
      0,
    );
    expect(gap / scale, name).toBeLessThanOrEqual(tolerance);
  }
}
