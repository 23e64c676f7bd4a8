// The registry's models are too narrow for the large tiles, in which the variants of a product differ. These fill them.

import { describe, expect, test } from 'vitest';
import { createCoveyRunner } from '../../bench/step-timing.js';
import { languageWorkload } from '../../bench/workloads.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { conv2d } from '../../kernels/graph/convolution.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { languageSchemas } from '../../models/language/options.js';
import { initialWeights } from '../../models/nn/layer.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { engineOf, listAdapterTunings } from '../support/engines.js';
import { randomTensor } from '../support/tensors.js';

describe.each((await listAdapterTunings()).map(({ name }) => name))('under %s', (tuningName) => {
  // f16 has 11 bits.
  const tolerance = tuningName.includes('f16') ? 2e-3 : 1e-4;

  test('a GPT of width 128 makes the update that the CPU makes', async () => {
    const model = buildLanguageModel(languageSchemas[0].parse({ name: 'gpt', layers: 1, width: 128, context: 65 }));
    const start = initialWeights(model.tensors, new SeededRandom('wide'));
    const workload = languageWorkload(model, start, [2, 65], { name: 'sgd', lr: 0.1 });
    const train = async (backend) => (await createCoveyRunner(await engineOf(backend), workload)(2)).weights;

    const cpu = await train('cpu');
    const gpu = await train(`webgpu-${tuningName}`);

    expect(norm(subtract(gpu, cpu)) / norm(subtract(cpu, start))).toBeLessThan(tolerance);
  });

  test('a convolution of 130 channels has the gradients that the CPU gives', async () => {
    const inputs = { x: randomTensor([2, 130, 17, 17], 'x'), w: randomTensor([130, 130, 3, 3], 'w') };
    const body = ({ x, w }) => gradients(conv2d(x, w, { stride: 2, padding: 1 }).square().sum(), { x, w });
    const differentiate = async (backend) =>
      (await engineOf(backend)).scope(async (compute) => (await compute.load({})).step(inputs, body)(inputs));

    const cpu = await differentiate('cpu');
    const gpu = await differentiate(`webgpu-${tuningName}`);

    expect(norm(subtract(gpu, cpu)) / norm(cpu)).toBeLessThan(tolerance);
  });
});
