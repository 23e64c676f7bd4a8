// test/training/ checks these settings under each family of methods.

import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { resolveJob } from '../../jobs/resolve.js';
import { batchNorm } from '../../models/nn/layers.js';
import { freezeTensors } from '../../models/training/freeze.js';
import { computeLrFactor, lrScheduleSchema } from '../../models/training/lr-schedule.js';
import { range } from '../../shared/math.js';
import { withPrefix } from '../../shared/objects.js';
import { filterByRole } from '../../shared/tensor/weights.js';
import { backendOf } from '../support/engines.js';
import { runMethod } from '../support/methods.js';
import { runOnRiddles } from '../support/riddles.js';

describe('train.freeze', () => {
  const specs = {
    ...withPrefix('layer1.bn.', batchNorm(2).tensors),
    'layer10.weight': { role: 'trainable' },
    'fc.weight': { role: 'trainable' },
  };
  const statistics = ['running_mean', 'running_var', 'num_batches_tracked'].map((name) => `layer1.bn.${name}`);
  const wholeLayer = ['layer1.bn.weight', 'layer1.bn.bias', ...statistics];

  test.each([
    [['layer1'], wholeLayer],
    [['*.bn.weight', '*.bias'], wholeLayer],
    [['layer*.weight'], ['layer1.bn.weight', 'layer10.weight']],
    [['*.running_mean'], statistics],
    [
      ['*', '!layer1'],
      ['layer10.weight', 'fc.weight'],
    ],
  ])('%j freezes %j', (patterns, names) =>
    expect(Object.keys(filterByRole(freezeTensors(specs, patterns), 'frozen'))).toEqual(names),
  );

  test.each([
    ['fcc1', 'train.freeze.0: "fcc1" matches no tensor that the model trains. Did you mean "fc1"?'],
    ['*', 'it leaves nothing to train'],
    ['!fc1', 'To train only that, write ["*", "!fc1"]'],
  ])('%s is refused', (freeze, message) =>
    expect(runMethod('fedavg', { model: 'mlp', train: { freeze } })).rejects.toThrow(message),
  );

  test('a frozen first layer costs no gradient and no optimiser state', async () => {
    const compile = vi.spyOn(await backendOf('cpu'), 'compile');
    onTestFinished(() => compile.mockRestore());
    await runMethod('fedavg', { rounds: 1, model: { name: 'mlp', hidden: [5] }, train: { freeze: 'fc1' } });
    const { nodes, updates } = compile.mock.calls.map(([, graph]) => graph).find((graph) => graph.updates['fit.loss']);
    // Two products forward, and one for the last layer's gradient.
    expect(nodes.filter(({ op }) => op.kind === 'matmul')).toHaveLength(3);
    expect(Object.keys(updates).filter((name) => name.includes('fc1'))).toEqual([]);
  });
});

describe('train.lrSchedule', () => {
  // Where no floor or length is set, PyTorch's LinearLR, CosineAnnealingLR and StepLR give these rates.
  test.each([
    [{ name: 'constant', warmupRounds: 3 }, [0.25, 0.5, 0.75, 1, 1]],
    ['linear', [1, 0.8, 0.6, 0.4, 0.2]],
    [{ name: 'linear', rounds: 2, minFraction: 0.5 }, [1, 0.75, 0.75, 0.75, 0.75]],
    [{ name: 'cosine', warmupRounds: 1 }, [0.5, 1, 0.853553, 0.5, 0.146447]],
    [{ name: 'step', every: 2 }, [1, 1, 0.1, 0.1, 0.01]],
    [{ name: 'exponential', gamma: 0.5, minFraction: 0.1 }, [1, 0.5, 0.25, 0.125, 0.1]],
    [{ name: 'inverse-sqrt', warmupRounds: 1 }, [0.5, 1, 0.816497, Math.SQRT1_2, 0.632456]],
  ])('%j', (schedule, factors) =>
    expect(range(5).map((i) => computeLrFactor(lrScheduleSchema.parse(schedule), i + 1, 5))).toEqual(
      factors.map((factor) => expect.closeTo(factor, 5)),
    ),
  );

  test.each([
    [{ rounds: 'forever', train: { lrSchedule: 'cosine' } }, 'Set train.lrSchedule.rounds'],
    [{ rounds: 3, train: { lrSchedule: { name: 'linear', warmupRounds: 3 } } }, "below the schedule's 3 rounds"],
    [{ train: { lrSchedule: 'cosin' } }, 'Did you mean "cosine"?'],
  ])('%j is refused', (job, message) => expect(resolveJob(job)).rejects.toThrow(message));

  test.each([
    ['classifier', runMethod],
    ['language', runOnRiddles],
  ])('later rounds of a %s model compile nothing', async (_, run) => {
    const train = { optimizer: { name: 'adamw' }, lrSchedule: { name: 'cosine', warmupRounds: 1, rounds: 4 } };
    await run('fedavg', { rounds: 1, train });
    const compile = vi.spyOn(await backendOf('cpu'), 'compile');
    onTestFinished(() => compile.mockRestore());
    await run('fedavg', { rounds: 4, train });
    expect(compile).not.toHaveBeenCalled();
  });
});
