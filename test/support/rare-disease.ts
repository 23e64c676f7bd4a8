import { range, total } from '../../shared/math.js';

const SHIFTS = [1.2, -0.9, 0.6, 0];

/** A made-up table in which every 50th patient is ill. `make_table` in class_weights_oracle.py makes the same rows. */
export function rareDisease(rows, seed) {
  let state = seed;
  const uniform = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  return range(rows).map((row) => {
    const isIll = row % 50 === 0;
    const features = SHIFTS.map((shift, i) => [`x${i}`, 2 * total(range(3).map(uniform)) - 3 + (isIll ? shift : 0)]);
    return { ...Object.fromEntries(features), label: isIll ? 'ill' : 'healthy' };
  });
}
