// What the WebGPU back end would run, counted without a device.

import { describe, expect, test } from 'vitest';
import { languageWorkload, workloads } from '../../bench/workloads.js';
import { Engine } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { bindSizes } from '../../kernels/graph/ir.js';
import { resolveDim, resolveShape, symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { assignBuffers } from '../../kernels/webgpu/buffer-assignment.js';
import { FUSED_OPS } from '../../kernels/webgpu/fused/lower.js';
import { planKernels } from '../../kernels/webgpu/kernel-plan.js';
import { classifySizes } from '../../kernels/webgpu/size-class.js';
import { tunings } from '../../kernels/webgpu/tuning.js';
import { parseArchitecture } from '../../models/language/architecture.js';
import { createDecoder } from '../../models/language/decoder.js';
import { Decoding } from '../../models/language/decoding.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { languageSchemas, loraSchema } from '../../models/language/options.js';
import { createOptimizer } from '../../models/training/optimizers.js';
import { range, total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { zeros } from '../../shared/tensor/tensor.js';

const N = symbolic('n');
const floats = (shapes) => mapValues(shapes, (shape) => ({ dtype: 'float32', shape }));
const countBuffers = ({ writes, reads }) => writes.length + reads.length;

/** The plan and the sizes of each step that `work` runs. Their outputs are zeros. */
async function planRuns(tuning, work) {
  const graphs = new Map();
  const runs = [];
  const ignore = async () => {};
  const backend = {
    info: { name: 'webgpu' },
    fusedOps: FUSED_OPS,
    write: ignore,
    allocate: ignore,
    release: ignore,
    compile: async (program, graph) => graphs.set(program, graph),
    async run(program, _store, inputs) {
      const graph = graphs.get(program);
      const sizes = bindSizes(graph, inputs);
      runs.push({ sizes, plan: planKernels(graph, tuning, classifySizes(sizes)) });
      return mapValues(graph.outputs, (id) =>
        zeros({ ...graph.nodes[id], shape: resolveShape(graph.nodes[id].shape, sizes) }),
      );
    },
  };
  await new Engine(backend).scope(work);
  return runs;
}

const takeStep = (workload) => async (compute) => (await workload.start(compute)).step();

describe.each(Object.entries(tunings))('under the %s tuning', (_, tuning) => {
  test("the benchmark's GPT step takes at most 150 dispatches, of at most 8 buffers", async () => {
    const kernels = (await planRuns(tuning, takeStep(workloads.gpt()))).flatMap(({ plan }) => plan.kernels);
    expect(kernels.length).toBeLessThanOrEqual(150);
    expect(Math.max(...kernels.map(countBuffers))).toBe(8);
  });

  test("a GPT step's memory grows linearly from 512 to 4,096 tokens", async () => {
    const model = buildLanguageModel(languageSchemas[0].parse({ name: 'gpt', context: 4096, layers: 1 }));
    const countElements = async (time) => {
      const workload = languageWorkload(model, mapValues(model.tensors, zeros), [1, time], { name: 'sgd' });
      const [{ plan, sizes }] = await planRuns(tuning, takeStep(workload));
      return total(assignBuffers(plan, (dim) => resolveDim(dim, sizes)).lengths);
    };
    // Stored scores would make it about 40 times as much.
    expect((await countElements(4096)) / (await countElements(512))).toBeLessThan(8.5);
  });
});

test('a token of SmolLM2-135M with an adapter takes at most 250 dispatches', async () => {
  const config = {
    model_type: 'llama',
    vocab_size: 49152,
    hidden_size: 576,
    intermediate_size: 1536,
    num_hidden_layers: 30,
    num_attention_heads: 9,
    num_key_value_heads: 3,
    tie_word_embeddings: true,
  };
  const decoder = createDecoder(parseArchitecture(config, 'SmolLM2'), loraSchema.parse({}));
  const weights = mapValues(decoder.tensors, ({ dtype, shape }, file) => ({ dtype, shape, file, offset: 0 }));
  const [{ plan }] = await planRuns(tunings.hardware, async (compute) => {
    const decoding = new Decoding(await compute.load({ ...decoder.constants, ...weights }), decoder);
    await decoding.reset(1, 100);
    await decoding.draw([[5]], [[0.5]]);
  });
  expect(plan.kernels.length).toBeLessThanOrEqual(250);
});

test('a product takes its bias, activation and update with it, and writes the weights in place', () => {
  const graph = traceStep(floats({ w: [6, 5], b: [5] }), floats({ x: [N, 6] }), ({ x }, trace) => {
    const weights = { w: trace.variable('w'), b: trace.variable('b') };
    const weightGradients = gradients(x.matmul(weights.w).add(weights.b).relu().sum(), weights);
    for (const name of ['w', 'b']) trace.assign(name, weights[name].sub(weightGradients[name].mul(0.1)));
  });
  const { kernels, variables } = planKernels(graph, tunings.hardware);
  const written = kernels.flatMap(({ writes }) => writes.map((slot) => variables.get(slot) ?? graph.nodes[slot].op.f));
  expect(written.sort()).toEqual(['b', 'mul', 'w']);
});

test("AdamW updates a tensor's weights and both its moments in one dispatch", () => {
  const specs = { w: { dtype: 'float32', shape: [300], role: 'trainable' } };
  const optimizer = createOptimizer({ name: 'adamw' }, specs);
  const graph = traceStep({ ...specs, ...optimizer.state }, floats({ w: [300] }), (given) =>
    optimizer.applyGradients(given),
  );
  const { kernels, variables } = planKernels(graph, tunings.hardware);
  expect(
    kernels
      .at(-1)
      .writes.map((slot) => variables.get(slot))
      .sort(),
  ).toEqual(['optimizer.mean.w', 'optimizer.square.w', 'w']);
});

test('a value that is searched for by equality is computed once', () => {
  const graph = traceStep({}, floats({ x: [N, 4] }), ({ x }) =>
    gradients(x.mul(3).add(1).max({ axis: 1 }).sum(), { x }),
  );
  const [compared] = graph.nodes.find(({ op }) => op.f === 'equal').args;
  expect(planKernels(graph, tunings.hardware).temporaries.has(compared)).toBe(true);
});

test('a mask that is written as a product never shares a shader with the scores', () => {
  const graph = traceStep({}, floats({ scores: [N], mask: [N] }), ({ scores, mask }) => ({
    masked: scores.add(mask.neg().add(1).mul(-1e30)),
  }));
  const { kernels } = planKernels(graph, tunings.hardware);
  const scores = graph.nodes.findIndex(({ op }) => op.name === 'scores');
  expect(kernels.find(({ source }) => source.includes('e+30')).reads).not.toContain(scores);
});

test('no kernel binds more buffers than WebGPU guarantees, when a shared term is stored late', () => {
  const inputs = floats(Object.fromEntries(range(8).map((i) => [`x${i}`, [N]])));
  const graph = traceStep({}, inputs, (given) => {
    const [first, ...others] = Object.values(given);
    const shared = range(11).reduce((x) => x.sin(), first);
    const sum = (terms) => terms.reduce((a, b) => a.add(b));
    const early = sum([first, ...others.slice(0, 6)]).add(shared);
    return {
      early,
      late: shared.where(
        others[6],
        others.slice(0, 6).reduce((a, b) => a.mul(b)),
      ),
    };
  });
  expect(Math.max(...planKernels(graph, tunings.hardware).kernels.map(countBuffers))).toBe(8);
});
