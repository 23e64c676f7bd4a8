import { describe, test } from 'vitest';
import { bindSizes } from '../../kernels/graph/ir.js';
import { planKernels } from '../../kernels/webgpu/kernel-plan.js';
import { classifySizes } from '../../kernels/webgpu/size-class.js';
import { backendOf, listAdapterTunings } from './engines.js';
import { expectLikeCpu, REGISTRY_CASES, watchTrainingPrograms } from './registry-cases.js';

/** Returns a map that collects each graph that the back end runs, with its class of sizes. */
async function watchSteps(backendName) {
  const backend = await backendOf(backendName);
  const { compile, run } = backend;
  const graphs = new Map();
  const steps = new Map();
  backend.compile = (program, graph) => {
    graphs.set(program, graph);
    return compile(program, graph);
  };
  backend.run = (program, store, inputs) => {
    const graph = graphs.get(program);
    const sizeClass = classifySizes(bindSizes(graph, inputs));
    steps.set(JSON.stringify([program, sizeClass]), { graph, sizeClass });
    return run(program, store, inputs);
  };
  return steps;
}

const writeShaders = ({ graph, sizeClass }, tuning) =>
  planKernels(graph, tuning, sizeClass)
    .kernels.map(({ source }) => source)
    .join('\n');

function chooseTolerance({ method }, { matmul }) {
  if (matmul.operandType !== 'f16') return undefined;
  // These two are 2% off under both f16 kernels alike, so that comes from rounding the operands.
  return ['fedcg', 'realign'].includes(method) ? 0.05 : 0.01;
}

/**
 * Defines a test for each case of one kind of model, under each tuning and with the bounds trap. It is skipped if the case
 * has just passed with the very same shaders.
 */
export async function testCasesUnderTunings(kind) {
  const tunings = [];
  for (const { name, tuning } of await listAdapterTunings()) {
    const backendName = `webgpu-${name}`;
    const programs = await watchTrainingPrograms(backendName);
    tunings.push({ name, tuning, backendName, programs, steps: await watchSteps(backendName) });
  }

  for (const registryCase of REGISTRY_CASES.filter((each) => each.kind === kind)) {
    describe(`${registryCase.method} on a ${kind} model`, () => {
      let passed: (typeof tunings)[number] | undefined;
      for (const current of tunings) {
        test(`under ${current.name}`, async ({ skip }) => {
          const isSame = (step) => writeShaders(step, current.tuning) === writeShaders(step, passed.tuning);
          if (passed && [...passed.steps.values()].every(isSame)) skip(`Its shaders are those under ${passed.name}`);

          current.steps.clear();
          const tolerance = chooseTolerance(registryCase, current.tuning);
          await expectLikeCpu(registryCase, current.backendName, current.programs, tolerance);
          passed = current;
        });
      }
    });
  }
}
