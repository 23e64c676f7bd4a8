import { describe, expect, test } from 'vitest';
import { REVISED_DEFAULTS } from '../../methods/distillation/lada/options.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { serveInMemory } from '../support/federation.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddlesOf } from '../support/riddles.js';

const cases = ['fedmkt', 'fedcollm'].flatMap((host) => [
  [host, 'first', {}],
  [host, 'revised', { ...REVISED_DEFAULTS, holdOutRounds: 2, trials: { clusters: 2, steps: 1 } }],
]);

describe.each(cases)('on %s, with the %s defaults', (host, _, defaults) => {
  const weightsOf = ({ model, serverModel, kept }) => collectTensors({ model, serverModel, kept });

  test('both sides learn, samples are counted, and a run that is stopped and resumed keeps its filters', async () => {
    const job = riddleJob({ name: 'lada', ...defaults, host, guard: 'none', probe: 2, keep: [0.5, 0.5] }, 2);
    const clients = { a: { data: riddlesOf('x') }, b: { data: riddlesOf('y') } };
    const first = await serveInMemory({ ...job, rounds: 1 });
    const early = await finish(first, clients);
    await first.close();
    const resumed = await finish(
      await serveInMemory({ ...job, rounds: 3 }, { out: first.out, homes: first.homes }),
      clients,
    );
    expect(weightsOf(resumed)).toEqual(weightsOf(await finish(await serveInMemory({ ...job, rounds: 3 }), clients)));
    expect(resumed.serverModel).not.toEqual(early.serverModel);
    expect(early.metrics.toClients).toBe(host === 'fedmkt' ? 6 : 3);
    expect(early.metrics.toServer).toBeGreaterThanOrEqual(3);
  });
});
