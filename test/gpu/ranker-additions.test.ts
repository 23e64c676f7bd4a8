import { expect, test } from 'vitest';
import { SeededRandom } from '../../shared/random/seeded.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { hasWebGpu } from '../support/engines.js';
import { rankerOf } from '../support/rankings.js';

test.runIf(hasWebGpu).each([
  ['t-mkr', { historyFeatures: true, negatives: 14 }],
  ['pre-route', { student: 'encoder', layers: 2, width: 64, heads: 4, gain: {}, measuredVerdicts: true }],
])("%s with Covey's additions makes the same update on WebGPU as on the CPU", async (name, options) => {
  async function train(backend) {
    const { model, weights, data, settings, within } = await rankerOf(name, options, { backend });
    const threeSteps = { ...settings, steps: 3, optimizer: { name: 'sgd', lr: 0.05 } };
    return within(async (compute) => {
      const fitted = await model.fit(compute, data, { weights, settings: threeSteps, random: new SeededRandom(1) });
      const { byName } = await model.assess(compute, fitted.weights, data);
      return { update: subtract(fitted.weights, weights), metric: byName.get(model.tallies[0]).sum };
    });
  }
  const cpu = await train('cpu');
  const gpu = await train('webgpu');
  expect(norm(cpu.update)).toBeGreaterThan(0.01);
  expect(norm(subtract(gpu.update, cpu.update)) / norm(cpu.update)).toBeLessThan(2e-3);
  expect(gpu.metric).toBeCloseTo(cpu.metric, 4);
});
