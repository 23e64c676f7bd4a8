import { expect, test } from 'vitest';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';

test('a step with a trace key is traced again only when its object, settings or variables differ', async () => {
  const engine = await engineOf('cpu');
  const model = {};
  let traces = 0;
  const scaled = (of, factor, values) =>
    engine.scope(async (compute) => {
      const body = (_, trace) => {
        traces++;
        return { y: trace.variable('w').mul(factor) };
      };
      const step = (await compute.load({ w: float32(values) })).step({}, body, { of, settings: factor });
      return [...(await step({})).y.data];
    });
  expect(await scaled(model, 2, [1])).toEqual([2]);
  expect(await scaled(model, 2, [5])).toEqual([10]);
  expect(traces, 'after new values').toBe(1);

  expect(await scaled(model, 3, [5])).toEqual([15]);
  expect(traces, 'after new settings').toBe(2);

  expect(await scaled(model, 3, [5, 1])).toEqual([15, 3]);
  expect(traces, 'after a new shape').toBe(3);

  expect(await scaled({}, 3, [5, 1])).toEqual([15, 3]);
  expect(traces, 'after a new object').toBe(4);
});
