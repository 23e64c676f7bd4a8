import { expect, test } from 'vitest';
import { opdLoss } from '../../methods/distillation/opd.js';
import { mixtureLoss } from '../../methods/distillation/wdl-opd.js';
import { range, total } from '../../shared/math.js';
import { serveInMemory } from '../support/federation.js';
import { computeLossOnLogits } from '../support/losses.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddlesOf, runOnRiddles, tinyModel } from '../support/riddles.js';
import { expectClose } from '../support/tensors.js';

const near = (values, digits = 5) => values.map((value) => expect.closeTo(value, digits));
const softmax = (logits) => logits.map((logit) => Math.exp(logit) / total(logits.map(Math.exp)));
const [student, auxiliary, teacher] = [
  [0.5, 0.3, 0.2],
  [0.4, 0.4, 0.2],
  [0.7, 0.2, 0.1],
].map((probabilities) => probabilities.map(Math.log));

test('the loss and gradient of OPD, which WDL-OPD has when the anchor is the whole mixture', async () => {
  const expected = { value: near([0.092033]), student: near([-0.214253, 0.09403, 0.120223]) };
  expect(await computeLossOnLogits(opdLoss, { student, teacher })).toMatchObject(expected);
  expect(await computeLossOnLogits(mixtureLoss(1), { student, auxiliary, teacher })).toMatchObject({
    ...expected,
    auxiliary: near([0, 0, 0], 9),
  });
});

test('an even mixture gives both students the same gradient', async () => {
  const derivatives = near([-0.129942, 0.073202, 0.05674]);
  expect(await computeLossOnLogits(mixtureLoss(0.5), { student, auxiliary, teacher })).toMatchObject({
    value: near([0.135765]),
    student: derivatives,
    auxiliary: derivatives,
  });
});

test.each([
  [['student', 'auxiliary'], { student: [0.741241, 0.164047, 0.094712], auxiliary: [0.654204, 0.241307, 0.104489] }],
  [['student'], { student: [0.890909, 0.072727, 0.036364] }],
])('descent on the logits of %j ends beyond the teacher', async (learners, expected) => {
  const logits = { student, auxiliary, teacher };
  for (const _ of range(120)) {
    const derivatives = await computeLossOnLogits(mixtureLoss(0.5), logits);
    for (const name of learners)
      logits[name] = logits[name].map((logit, i) => logit - (8 / learners.length) * derivatives[name][i]);
  }
  for (const name of learners) expect(softmax(logits[name])).toEqual(near(expected[name]));
});

test('with lambda 1 it trains as OPD does, and the auxiliary never changes what is sampled', async () => {
  const plain = await runOnRiddles('opd');
  const whole = await runOnRiddles({ name: 'wdl-opd', lambda: 1 });
  expectClose(whole.model, plain.model, 1e-6);
  const first = await runOnRiddles('opd', { rounds: 1 });
  const mixed = await runOnRiddles('wdl-opd', { rounds: 1 });
  const sampled = ({ metrics: { entropy, responseTokens, truncated } }) => ({ entropy, responseTokens, truncated });
  expect(sampled(mixed)).toEqual(sampled(first));
});

test('an auxiliary that is the anchor, or the teacher, draws a warning', async () => {
  const { models } = riddleJob();
  for (const [auxiliary, warning] of [
    [tinyModel, 'the same as the anchor'],
    [models.teacher, 'closer to the teacher'],
  ]) {
    const server = await serveInMemory({ ...riddleJob('wdl-opd', 1), models: { ...models, auxiliary } });
    await finish(server, { a: { data: riddlesOf('x') } });
    expect(server.matching({ event: 'warning' })).toMatchObject([
      { round: 1, message: expect.stringContaining(warning) },
    ]);
  }
});

test('a missing teacher, or one with another vocabulary, is refused before round 1', async () => {
  await expect(serveInMemory({ ...riddleJob('opd', 1), models: {} })).rejects.toThrow('models.teacher: "opd" needs it');
  const other = { ...tinyModel, tokenizer: { alphabet: 'yx?' } };
  await expect(serveInMemory({ ...riddleJob('opd', 1), models: { teacher: other } })).rejects.toThrow(
    'it must have the vocabulary',
  );
});
