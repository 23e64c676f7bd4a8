import { expect, test } from 'vitest';
import { createGrpcTransport } from '../../client/node/grpc-transport.js';
import { folderStorage } from '../../client/node/state-folder.js';
import { policySchema } from '../../client/policy/policy.js';
import { serveSite } from '../../client/runtime/site.js';
import { parseInvitation } from '../../federation/invitation.js';
import { defineMethod, records, task, z } from '../../methods/index.js';
import { redactRollouts } from '../../methods/rl/hacpo/redaction.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { languageSchemas } from '../../models/language/options.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { engineOf } from '../support/engines.js';
import { serve } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { brief, wiretap } from '../support/methods.js';
import { riddlesOf, runOnRiddles } from '../support/riddles.js';

test.each([
  [false, 'Mail a@b.co in Graz'],
  [{ limits: { location: 'BAN' } }, 'Mail [removed] in [removed]'],
])("with anonymize: %j, a site's policy lets a method that knows nothing of it send %j", async (anonymize, sent) => {
  const tell = task({
    name: 'tell',
    request: {},
    reply: { notes: records(z.array(z.object({ said: z.string() })), { kind: 'text' }) },
    run: async () => ({ reply: { notes: [{ said: 'Mail a@b.co in Graz' }] } }),
  });
  const create = () => ({
    tasks: [tell],
    initial: () => ({}),
    round: (_, all) => all.collect(tell, {}).then(() => ({})),
  });
  const method = defineMethod({
    name: 'telling',
    version: 1,
    summary: '',
    trains: 'language',
    options: z.strictObject({}),
    create,
  });
  const server = await serve(
    { rounds: 1, clients: { count: 1 }, model: { name: 'gpt', layers: 1, width: 8 } },
    { method },
  );
  const traffic = [];
  await serveSite({
    invitation: parseInvitation(server.address),
    storage: folderStorage(scratch()),
    engine: await engineOf('cpu'),
    plugins: [method],
    policy: policySchema.parse({ anonymize }),
    dial: (...given) => wiretap(traffic)(createGrpcTransport(...given)),
    read: async () => ({ data: riddlesOf('x'), getVersion: () => '' }),
    onEnd: async () => {},
  });
  expect(traffic.flatMap(({ up }) => up?.values?.notes ?? [])).toEqual([{ said: sent }]);
});

test.each(['hacpo', 'lada'])(
  '%s sends only what the filter gives, filters each text once, and trains on',
  async (name) => {
    const seen = [];
    const withholdEveryThird = (text) => {
      seen.push(text);
      return seen.length % 3 === 0 ? null : 'x';
    };
    const filter = async (texts) => texts.map(withholdEveryThird);
    const { traffic } = await runOnRiddles({ name, ...brief[name] }, { rounds: 2, filter });
    const sent = traffic.flatMap(({ up }) => up?.values?.rollouts?.flat?.() ?? up?.values?.offer ?? []);
    expect(new Set(sent.map((each) => each?.text))).toEqual(new Set(['x', name === 'hacpo' ? '' : undefined]));
    expect(seen).toHaveLength(sent.length);
  },
);

test('a rewritten rollout has the tokens and log-probabilities of its new text, and one that cannot go is empty', async () => {
  const model = buildLanguageModel(
    languageSchemas[0].parse({ name: 'gpt', layers: 1, width: 8, tokenizer: { alphabet: 'abc' } }),
  );
  const rollout = { prompt: [0], text: 'a', answer: [0, 3], finished: true, logProbs: [-7, -7] };
  await (await engineOf('cpu')).scope(async (compute) => {
    const policy = await LoadedModel.load(compute, model, await model.start(new SeededRandom(1)));
    const texts = ['a', 'bc', null, 'z', 'bbbb'];
    const [{ rollouts }] = await redactRollouts(
      [{ rollouts: texts.map(() => ({ ...rollout })) }],
      async () => texts,
      policy,
      4,
    );
    const [{ logProbs }] = await policy.score([{ prompt: [0], answer: [1, 2, 3] }]);
    const empty = { text: '', answer: [3], finished: false };
    expect(rollouts).toMatchObject([
      rollout,
      { text: 'bc', answer: [1, 2, 3], finished: true, logProbs: logProbs.map((each) => expect.closeTo(each, 5)) },
      empty,
      empty,
      empty,
    ]);
  });
});
