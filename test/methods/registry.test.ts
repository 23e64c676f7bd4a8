import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findMethod, listMethodNames } from '../../jobs/registry.js';
import { pickBy } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { backendOf, hasWebGpu } from '../support/engines.js';
import { brief, runMethod } from '../support/methods.js';
import { runOnRankings } from '../support/rankings.js';
import { riddleTraining, runOnRiddles } from '../support/riddles.js';

/** How many graphs a method trains with: on the client, and then on the server. */
const phases = {
  fedpdm: 4,
  fedcg: 3,
  hacpo: 2,
  fedmkt: 3,
  fedcollm: 3,
  lada: 5,
  'rollout-scheduler': 2,
  r2m: 2,
  'unpair-gr': 2,
  lasar: 3,
  realign: 2,
};

/** Agents that start alike have ratios of 1, the very edge of HACPO's band, where rounding would decide. */
const jobs = { hacpo: { train: { ...riddleTraining, warmStart: { steps: 1, batchSize: 2, lr: 0.01 } } } };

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

/** LaDa's history of rewards grows from round to round, and so has no update. */
const isLearnt = ({ dtype }, name) => dtype === 'float32' && !name.includes('history');

const runners = { classifier: runMethod, language: runOnRiddles, ranking: runOnRankings };
const cases = [];
for (const name of listMethodNames()) {
  const { trains: kind = 'classifier', analytic } = await findMethod(name);
  if (analytic) continue;
  // A ranking model trains alike under every method, and FedProx alone adds to its loss.
  const any = ['classifier', 'language', ...(name === 'fedprox' ? ['ranking'] : [])];
  cases.push(...(kind === 'any' ? any : [kind]).map((each) => [name, each]));
}

describe.runIf(hasWebGpu).each(cases)('%s on a %s model', (name, kind) => {
  test('trains in every phase on WebGPU alone, and makes the update that the CPU makes', async () => {
    const count = (await findMethod(name)).pooled ? 1 : 2;
    const outcome = async (backend, rounds) => {
      const { model, serverModel, kept, traffic, metrics } = await runners[kind](
        { name, ...brief[name] },
        { backend, rounds, count, ...jobs[name] },
      );
      // What the server last sent shows its own training, for the methods that have no shared model.
      const sent = traffic.findLast(({ down }) => down && Object.keys(collectTensors(down)).length > 0);
      return {
        metrics,
        tensors: pickBy(collectTensors({ model, serverModel, kept, sent }), isLearnt),
      };
    };
    const before = await outcome('cpu', 1);
    const cpu = await outcome('cpu', 3);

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
    const figure = ({ metrics }) => metrics.loss ?? metrics.entropy ?? metrics.trainLoss;
    expect(figure(gpu)).toBeCloseTo(figure(cpu), 3);
  });
});
