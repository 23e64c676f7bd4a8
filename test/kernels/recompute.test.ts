import { describe, expect, test } from 'vitest';
import { maskedAttention } from '../../kernels/graph/attention.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { dropout, silu } from '../../kernels/graph/functions.js';
import { findConsumers } from '../../kernels/graph/ir.js';
import { recomputed } from '../../kernels/graph/recompute.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { range, total } from '../../shared/math.js';
import { countElements, int32 } from '../../shared/tensor/tensor.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

async function run(backend, inputs, body) {
  return (await engineOf(backend)).scope(async (compute) => (await compute.load({})).step(inputs, body)(inputs));
}

describe('recomputed', () => {
  const inputs = {
    x: randomTensor([6, 2], 'x'),
    up: randomTensor([2, 32], 'up'),
    down: randomTensor([32, 2], 'down'),
    seed: int32([7], []),
  };
  const network =
    (layers, wrap) =>
    ({ x, up, down, seed }) => {
      const layer = (input) =>
        input.add(
          dropout(silu(input.matmul(up)), 0.5, seed)
            .matmul(down)
            .tanh(),
        );
      const y = range(layers).reduce((input) => wrap(input, layer), x);
      return gradients(y.square().sum(), { dx: x, dUp: up, dDown: down });
    };
  const kept = (x, body) => body(x);

  test.each(fastBackends)('gives the plain gradients on %s, with the same dropout', async (backend) => {
    const expected = await run('reference', inputs, network(2, kept));
    expectClose(await run(backend, inputs, network(2, recomputed)), expected, 1e-4);
  });

  test('may be nested', async () => {
    const nested = (x, body) => recomputed(x, (input) => recomputed(input.mul(2), body));
    const expected = await run(
      'reference',
      inputs,
      network(2, (x, body) => body(x.mul(2))),
    );
    expect(await run('reference', inputs, network(2, nested))).toEqual(expected);
  });

  /** The most values that are alive at once, if nodes run in order. */
  function countPeakValues(body) {
    const graph = traceStep({}, inputs, body);
    const lastReads = findConsumers(graph).map((readers) => (readers.includes(-1) ? Infinity : Math.max(...readers)));
    const countAlive = (now) =>
      total(graph.nodes.map(({ shape }, id) => (id <= now && lastReads[id] >= now ? countElements(shape) : 0)));
    return Math.max(...graph.nodes.map((_, now) => countAlive(now)));
  }

  test("keeps only each body's input", () => {
    const growth = (wrap) => countPeakValues(network(8, wrap)) - countPeakValues(network(7, wrap));
    expect(growth(kept)).toBeGreaterThan(3 * 6 * 32);
    expect(growth(recomputed)).toBe(6 * 2);
  });
});

describe('attention in blocks on the CPU', () => {
  // 128 queries are a block. The second row is a prompt with two branches, and then padding.
  const time = 270;
  const ends = [
    ...range(time).map(() => time),
    ...range(time).map((j) => (j < 40 ? 260 : j < 200 ? 200 : Math.max(260, j + 1))),
  ];
  const positions = [...range(time), ...range(time).map((j) => (j < 200 ? j : j - 160))];
  const inputs = {
    q: randomTensor([2, 4, time, 4], 'q'),
    k: randomTensor([2, 2, time, 4], 'k'),
    v: randomTensor([2, 2, time, 4], 'v'),
    ends: int32(ends, [2, time]),
    positions: int32(positions, [2, time]),
  };

  test.each([undefined, 1, 70])('equals composed attention, with a window of %s', async (size) => {
    const attend = ({ q, k, v, ends, positions }) => {
      const y = maskedAttention(q, k, v, { ends, causal: true, window: size && { size, positions } });
      return { y, ...gradients(y.sin().sum(), { dq: q, dk: k, dv: v }) };
    };
    const fused = (given, trace) => trace.withFusedAttention(() => attend(given));
    expect(traceStep({}, inputs, fused).nodes.some(({ op }) => op.kind === 'fused')).toBe(true);
    expectClose(await run('cpu', inputs, fused), await run('cpu', inputs, attend), 1e-5);
  });
});
