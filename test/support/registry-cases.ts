import { expect, onTestFinished, test, vi } from 'vitest';
import { findMethod, listMethodNames } from '../../jobs/resolve.js';
import { memoize } from '../../shared/memoize.js';
import { pickBy } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { backendOf, hasWebGpu } from './engines.js';
import { brief, runMethod } from './methods.js';
import { runOnRankings } from './rankings.js';
import { riddleTraining, runOnRiddles } from './riddles.js';

/** How many graphs a method trains with, on the client and the server together, where that is not one. */
const TRAINING_PHASES = {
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

export const countPhases = (method) => TRAINING_PHASES[method] ?? 1;

/** Agents that start alike have ratios of 1, the very edge of HACPO's band, where rounding would decide. */
const JOB_OVERRIDES = { hacpo: { train: { ...riddleTraining, warmStart: { steps: 1, batchSize: 2, lr: 0.01 } } } };

const RUNNERS = { classifier: runMethod, language: runOnRiddles, ranking: runOnRankings };

/** Each registered method that trains a network, with each kind of model that it takes. */
export const REGISTRY_CASES = [];
for (const method of listMethodNames()) {
  const { trains = 'classifier', analytic, predictor } = await findMethod(method);
  if (analytic || predictor) continue;
  // A ranking model trains alike under every general method, and FedProx alone adds to its loss.
  const generalKinds = ['classifier', 'language', ...(method === 'fedprox' ? ['ranking'] : [])];
  for (const kind of trains === 'any' ? generalKinds : [trains]) REGISTRY_CASES.push({ method, kind });
}

/** LaDa's history of rewards grows from round to round, and so has no update. */
const isLearnt = ({ dtype }, name) => dtype === 'float32' && !name.includes('history');

/** Runs a case through the real protocol. Returns its loss, and all that the server and the clients have learnt. */
export async function runCase({ method, kind }, backend, rounds) {
  const count = (await findMethod(method)).pooled ? 1 : 2;
  const { model, serverModel, kept, traffic, metrics } = await RUNNERS[kind](
    { name: method, ...brief[method] },
    { backend, rounds, count, ...JOB_OVERRIDES[method] },
  );
  // What the server last sent shows its own training, for the methods that have no shared model.
  const sent = traffic.findLast(({ down }) => down && Object.keys(collectTensors(down)).length > 0);
  return {
    loss: metrics.loss ?? metrics.entropy ?? metrics.trainLoss,
    tensors: pickBy(collectTensors({ model, serverModel, kept, sent }), isLearnt),
  };
}

export const distanceBetween = (a, b) => norm(subtract(a.tensors, b.tensors));

/** A graph that steps a weight and has a backward pass, which alone multiplies by a transposed left side. */
const isTrainingGraph = ({ nodes, updates }) =>
  nodes.some(({ op }) => op.kind === 'matmul' && op.transposeA) &&
  Object.keys(updates).some((name) => name.endsWith('weight'));

/**
 * Returns a set that collects the training programs that this file's back end runs. On WebGPU, a program counts only
 * if it dispatches a kernel. Call this before the back end compiles anything.
 */
export async function watchTrainingPrograms(backendName) {
  const backend = await backendOf(backendName);
  const compile = backend.compile.bind(backend);
  const run = backend.run.bind(backend);
  const compiled = new Set();
  const ran = new Set();
  backend.compile = (program, graph) => {
    if (isTrainingGraph(graph)) compiled.add(program);
    return compile(program, graph);
  };
  backend.run = async (program, ...rest) => {
    const dispatchesBefore = backend.counters?.dispatches;
    const outputs = await run(program, ...rest);
    const didWork = !backend.counters || backend.counters.dispatches > dispatchesBefore;
    if (compiled.has(program) && didWork) ran.add(program);
    return outputs;
  };
  return ran;
}

/** FedCG multiplies a rounding error tenfold in each round. After three, even the CPU is 0.17% from the float64 result. */
const countRounds = ({ method }) => (method === 'fedcg' ? 2 : 3);

const getCpuResults = memoize(async (registryCase) => {
  const afterOneRound = await runCase(registryCase, 'cpu', 1);
  const cpu = await runCase(registryCase, 'cpu', countRounds(registryCase));
  return { cpu, update: distanceBetween(cpu, afterOneRound) };
});

/**
 * Runs a case with the CPU back end disabled. `programs` is what `watchTrainingPrograms` gave for `backendName`, and
 * `tolerance` is a fraction of the update.
 */
export async function expectLikeCpu(registryCase, backendName, programs, tolerance = 2e-3) {
  const { cpu, update } = await getCpuResults(registryCase);

  const disabled = vi.spyOn(await backendOf('cpu'), 'run');
  disabled.mockRejectedValue(new Error('the CPU back end is disabled'));
  onTestFinished(() => disabled.mockRestore());
  programs.clear();
  const gpu = await runCase(registryCase, backendName, countRounds(registryCase));

  expect(programs.size).toBe(countPhases(registryCase.method));
  expect(update).toBeGreaterThan(0.01);
  expect(distanceBetween(gpu, cpu) / update).toBeLessThan(tolerance);
  expect(gpu.loss).toBeCloseTo(cpu.loss, 3);
}

/** Defines a test for each case of one kind of model. Each kind has a file, so that two can run at once. */
export async function testCasesOnWebGpu(kind) {
  const programs = hasWebGpu ? await watchTrainingPrograms('webgpu') : undefined;

  test.runIf(hasWebGpu).each(REGISTRY_CASES.filter((each) => each.kind === kind))(
    '$method trains in every phase on WebGPU alone, and makes the update that the CPU makes',
    (registryCase) => expectLikeCpu(registryCase, 'webgpu', programs),
  );
}
