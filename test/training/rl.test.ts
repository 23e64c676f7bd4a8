import { describe, expect, test } from 'vitest';
import { runOnRiddles } from '../support/riddles.js';

describe.each(['grpo', 'gspo', 'dapo', 'rloo'])('%s', (name) => {
  test('learns, from prompts that never leave their client', async () => {
    const job = {
      public: undefined,
      train: { optimizer: { name: 'adam', lr: 0.02 } },
      evaluate: { every: 99, samples: 32 },
    };
    const { metrics, traffic } = await runOnRiddles(name, { ...job, rounds: 15 });
    // By chance it is 0.38.
    expect(metrics.passAt1).toBeGreaterThan(0.8);
    expect(JSON.stringify(traffic)).not.toContain('?');
  });
});

test('a divergence penalty keeps the model near its start', async () => {
  const entropyWith = async (kl) =>
    (await runOnRiddles({ name: 'grpo', kl }, { rounds: 12, train: { optimizer: { name: 'adam', lr: 0.02 } } })).metrics
      .entropy;
  expect(await entropyWith(5)).toBeGreaterThan((await entropyWith(0)) + 0.2);
});
