import { expect, test } from 'vitest';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { runOnRiddles } from '../support/riddles.js';

const hasAuxiliary = (tree) => Object.keys(collectTensors(tree)).some((name) => name.includes('auxiliary.'));

test.each([
  ['shared', true, false],
  ['local', false, true],
  ['frozen', false, false],
])(
  'a %s auxiliary: the divergence falls, and neither teacher nor prompts travel in a round',
  async (role, travels, stays) => {
    const job = { public: undefined, train: { optimizer: { name: 'adam', lr: 0.003 } } };
    const run = (rounds) => runOnRiddles({ name: 'wdl-opd', auxiliary: role, groupSize: 8 }, { ...job, rounds });
    const before = await run(1);
    const { metrics, traffic, kept, model } = await run(25);
    expect(metrics.divergenceMixture).toBeLessThan(before.metrics.divergenceMixture / 2);
    expect(hasAuxiliary(traffic)).toEqual(travels);
    expect(hasAuxiliary(kept.map(({ local }) => local ?? {}))).toEqual(stays);
    expect(hasAuxiliary(model)).toBe(false);
    expect(Object.keys(collectTensors({ traffic, kept })).filter((name) => name.includes('teacher'))).toEqual([]);
    expect(JSON.stringify(traffic)).not.toContain('?');
  },
);
