import { expect, test } from 'vitest';
import { findMethod } from '../../jobs/resolve.js';
import { runInMemory } from '../../testing/index.js';
import { serveInMemory } from '../support/federation.js';
import { brief, finish, imagesOf } from '../support/methods.js';
import { OBJECTIVE_CASES } from '../support/objectives.js';
import { runOnRankings } from '../support/rankings.js';
import { REGISTRY_CASES } from '../support/registry-cases.js';
import { riddleJob, riddlesOf } from '../support/riddles.js';

/** No later round can improve on the first by this much. */
const keepFirstRound = { patience: 1, minDelta: 1e6 };

const toPreference = ({ prompt, answer }) => ({ prompt, chosen: answer, rejected: 'yy' });

/** Each client's validation rows are its test rows, so both must get the same scores. */
async function run(method, kind, { train, count = 2, ...overrides }) {
  const options = { name: method, ...brief[method] };
  const job =
    kind === 'language'
      ? { ...riddleJob(options, count), ...(method === 'dpo' && { public: undefined }) }
      : { method: options, model: { name: 'cnn', channels: [4] }, clients: { count, quorum: count } };
  const server = await serveInMemory({ ...job, train: { ...job.train, ...train }, ...overrides });
  const clients = [...'abc'].slice(0, count).map((id, i) => {
    const data = kind === 'language' ? riddlesOf('xy'[i], method === 'dpo' ? toPreference : undefined) : imagesOf(i);
    return [id, { data: { ...data, validation: data.test } }];
  });
  const { model, serverModel, kept } = await finish(server, Object.fromEntries(clients));
  return { ...(await server.finished), learnt: { model, serverModel, kept } };
}

test.each([
  ...REGISTRY_CASES.filter(({ kind }) => kind === 'classifier'),
  ...['fedavg', 'dpo', 'grpo', 'hacpo', 'fedmkt', 'fedcollm'].map((method) => ({ method, kind: 'language' })),
  { method: 'fedavg', kind: 'classifier', privacy: { secureAggregation: {} }, count: 3 },
])('under $method, the server and the clients of a $kind model end as they were in the best round', async (given) => {
  const { method, kind, privacy, count = (await findMethod(method)).pooled ? 1 : 2 } = given;
  const stopped = await run(method, kind, { rounds: 5, count, privacy, train: { earlyStopping: keepFirstRound } });
  const short = await run(method, kind, { rounds: 1, count, privacy });
  expect(stopped.last.round).toBe(2);
  expect(stopped.learnt).toEqual(short.learnt);
  expect(stopped.kept.metrics).toMatchObject(short.last.metrics);
  const { loss, passAt1 } = short.last.metrics;
  expect(stopped.last.best.value).toBe(loss ?? passAt1);
});

test('a ranking model is validated on records that it does not train on', async () => {
  const job = { data: { validationFraction: 0.4 }, rounds: 3, train: { earlyStopping: keepFirstRound } };
  const stopped = await runOnRankings('fedavg', job);
  const tuning = await runOnRankings('fedavg', {
    data: { testFraction: 0.4 },
    rounds: 1,
    train: {},
    evaluate: { on: 'validation' },
  });
  const rounds = stopped.events.filter(({ event }) => event === 'round');
  expect(rounds.at(-1).best).toEqual({ round: 1, metric: 'validationNdcg10', value: tuning.metrics.ndcg10 });
  expect(stopped.model).toEqual(tuning.model);
});

test('a model that trains in stages cannot stop early', () =>
  expect(runOnRankings({ name: 'lasar' }, { train: { earlyStopping: true } })).rejects.toThrow('trains in stages'));

test.each(['multilabel', 'forecast'])('a %s job stops early', async (name) => {
  const { job, createExamples } = OBJECTIVE_CASES[name];
  const data = { ...job.data, validationFraction: 0.25 };
  const runFor = (rounds, earlyStopping) =>
    runInMemory(
      { ...job, rounds, data, train: { ...job.train, earlyStopping } },
      { clients: { a: createExamples(1) } },
    );
  const stopped = await runFor(5, keepFirstRound);
  expect(stopped.metrics.validationLoss).toBeGreaterThan(0);
  expect(stopped).toEqual(await runFor(1));
});
