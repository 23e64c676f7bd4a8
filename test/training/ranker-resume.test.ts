import { expect, test } from 'vitest';
import { rankers, runOnRankings } from '../support/rankings.js';

test.each([
  [{ name: 'unpair-gr', tokenizer: { rounds: 2, epochs: 1, clusterPasses: 1 } }, {}],
  [{ name: 'lasar' }, { model: { ...rankers.lasar.job.model, stages: { plain: 1, latent: 2 } }, rounds: 5 }],
  [{ name: 'realign' }, { model: { ...rankers.realign.job.model, warmRounds: 2 } }],
])('%j resumes between its phases and within them, to the same bits', async (method, { rounds = 4, ...job }) => {
  let after = await runOnRankings(method, { ...job, rounds: 1 });
  for (let last = 2; last <= rounds; last++) after = await runOnRankings(method, { ...job, rounds: last, after });
  expect(after.events.filter(({ event }) => event === 'round')).toHaveLength(1);
  expect(after.model).toEqual((await runOnRankings(method, { ...job, rounds })).model);
});
