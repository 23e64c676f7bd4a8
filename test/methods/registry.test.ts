import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findMethod, methodNames } from '../../methods/registry.js';
import { pickBy } from '../../shared/records.js';
import { tensorsIn } from '../../shared/tree.js';
import { norm, subtract } from '../../shared/weights.js';
import { backendOf, hasWebGpu } from '../support/engines.js';
import { brief, runMethod } from '../support/methods.js';

/** How many graphs a method trains with: on the client, and then on the server. */
const phases = { fedpdm: 4, fedcg: 3 };

/** A graph that has a backward pass, which alone multiplies by a transposed left side, and that steps a weight. */
const trains = ({ nodes, updates }) =>
  nodes.some(({ op }) => op.kind === 'matmul' && op.transposeA) &&
  Object.keys(updates).some((name) => name.endsWith('weight'));

/** Counts the dispatches of each training graph that the WebGPU back end runs. */
const graphs = new Map();
const dispatches = new Map();
if (hasWebGpu) {
  const backend = await backendOf('webgpu');
  const { compile, run, counters } = backend;
  backend.compile = (program, graph) => compile(program, graphs.set(program, graph).get(program));
  backend.run = async (program, ...rest) => {
    const before = counters.dispatches;
    const outputs = await run(program, ...rest);
    if (trains(graphs.get(program))) dispatches.set(program, counters.dispatches - before);
    return outputs;
  };
}

describe.runIf(hasWebGpu).each(methodNames())('%s', (name) => {
  test('trains in every phase on WebGPU alone, and makes the update that the CPU makes', async () => {
    const count = (await findMethod(name)).pooled ? 1 : 2;
    const outcome = async (backend, rounds) => {
      const { model, kept, traffic, metrics } = await runMethod({ name, ...brief[name] }, { backend, rounds, count });
      // What the server last sent shows its own training, for the methods that have no shared model.
      const sent = traffic.findLast(({ down }) => down && Object.keys(tensorsIn(down)).length > 0);
      return { metrics, tensors: pickBy(tensorsIn({ model, kept, sent }), ({ dtype }) => dtype === 'float32') };
    };
    const [before, cpu] = [await outcome('cpu', 1), await outcome('cpu', 3)];

    const disabled = vi
      .spyOn(await backendOf('cpu'), 'run')
      .mockRejectedValue(new Error('the CPU back end is disabled'));
    onTestFinished(() => disabled.mockRestore());
    dispatches.clear();
    const gpu = await outcome('webgpu', 3);
    expect([...dispatches.values()].filter((count) => count > 0)).toHaveLength(phases[name] ?? 1);

    const update = norm(subtract(cpu.tensors, before.tensors));
    expect(update).toBeGreaterThan(0.01);
    expect(norm(subtract(gpu.tensors, cpu.tensors)) / update).toBeLessThan(2e-3);
    expect(gpu.metrics.loss).toBeCloseTo(cpu.metrics.loss, 3);
  });
});
