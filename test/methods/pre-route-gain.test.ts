import { describe, expect, test } from 'vitest';
import { scoreAnswer } from '../../applications/rag-router/answer-scoring.js';
import { selectPassages } from '../../applications/rag-router/answering.js';
import { measureRoutes } from '../../applications/rag-router/measurement.js';
import { parseRoutingQueries } from '../../applications/rag-router/query.js';
import { chooseRoute } from '../../applications/rag-router/ranker.js';
import { findPassMark, writeScriptedRationale } from '../../applications/rag-router/scripted-teacher.js';
import { createRankingDataset, toRankingExamples } from '../../datasets/ranking/dataset.js';
import { listFolds, summarizeByDocument } from '../../experiments/src/router-cross-validation.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { mean, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { rankerOf, recordsOf } from '../support/rankings.js';

const resolveModel = async (model) => (await resolveWrittenJob({ method: 'pre-route', model })).job.model;
const buildQuery = (search = {}, document = {}) =>
  parseRoutingQueries(
    recordsOf([{ question: 'Who?', ...search }]),
    recordsOf([{ id: 'd', text: 'Once', ...document }]),
  )[0];

/** `rankerOf` shrinks the transformer, whose options the encoder student refuses. */
const encoderStudent = { student: 'encoder', layers: 2, width: 64, heads: 4, measuredVerdicts: true };

/** Trains on all the records at once, and returns the decisions on `questions`. */
async function trainAndDecide(changes, values, questions) {
  const { model, weights, within, settings } = await rankerOf('pre-route', changes);
  const records = recordsOf(values);
  const data = toRankingExamples(createRankingDataset('the records', records), false);
  const train = { ...settings, steps: 150, batchSize: 64, optimizer: { name: 'adam', lr: 0.02 } };
  return within(async (compute) => {
    const fitted = await model.fit(compute, data, { weights, settings: train, random: new SeededRandom(1) });
    return model.decide(compute, fitted.weights, parseRoutingQueries(recordsOf(questions), records));
  });
}

test.each([
  ['encoder', encoderStudent],
  ['transformer', { dropout: 0 }],
])('the %s student learns the mean gain, also from questions that have no rationale', async (_, student) => {
  // The whole text wins half of the time on both documents, but on the second it loses the other half.
  const gains = { safe: [1, 1, 0, 0], risky: [0.5, 0.5, -1, -1] };
  const values = Object.entries(gains).flatMap(([id, documentGains]) => [
    { id, type: id, text: 'Once' },
    ...documentGains.map((gain) => ({ question: 'Who?', document: id, scores: { rag: 1, lc: 1 + gain } })),
  ]);
  const questions = Object.keys(gains).map((document) => ({ question: 'Who?', document }));
  const decisions = await trainAndDecide({ ...student, gain: {}, teacherErrors: 1 }, values, questions);
  const predicted = decisions.map(({ reason }) => Number(/score by (\S+),/.exec(reason)[1]));
  expect(decisions.map(({ route }) => route)).toEqual(['lc', 'rag']);
  expect(predicted[0]).toBeCloseTo(mean(gains.safe), 1);
  expect(predicted[1]).toBeCloseTo(mean(gains.risky), 1);
});

test("the encoder student learns a question's kind of task from labels that it is not shown", async () => {
  const values = [
    { id: 'd', text: 'Once' },
    ...range(8).flatMap((i) => [
      { question: `Weigh crate${i} against its twin`, task: 'comparison', scores: { rag: 0, lc: 1 } },
      { question: `Guess the mood of crate${i}`, task: 'unanswerable', scores: { rag: 1, lc: 0 } },
    ]),
  ];
  const questions = [{ question: 'Weigh this against that' }, { question: 'Guess the mood' }];
  const [compared, unanswerable] = await trainAndDecide(
    { ...encoderStudent, gain: {}, hide: ['task'] },
    values,
    questions,
  );
  expect(compared.reason).toMatch(/^It compares things\. The evidence is spread out\..*miss some.*is worth the cost/);
  expect(unanswerable.reason).toMatch(/^The document may not answer it\..*does poorly.*is not worth the cost/);
});

test('the gain must cover the margin and the price of the further tokens', async () => {
  const options = await resolveModel({ gain: { margin: 0.1, price: 0.2 } });
  // Retrieval reads 640 tokens, so the whole text takes 50,000 more.
  const query = buildQuery({}, { fullLength: 50_640 });
  const decide = (gain) => chooseRoute(query, { gain, lcProbability: 1, verdicts: [[], []] }, options);
  expect(decide(0.19).route).toBe('rag');
  expect(decide(0.21)).toEqual({
    route: 'lc',
    reason: 'The whole text should change the score by 0.21, for 50000 more tokens.',
  });
});

test('measured verdicts say how each route did, on any scale, and not which one won', async () => {
  const options = await resolveModel({});
  const measure = (scores) => measureRoutes(buildQuery({ scores, task: 'reasoning' }), options, {});
  const queries = await Promise.all([measure({ rag: 1, lc: 2 }), measure({ rag: 3, lc: 4 })]);
  const [bothBad, bothGood] = queries.map((query) =>
    writeScriptedRationale({ ...query, passMark: findPassMark(queries) }, options, new SeededRandom(1)),
  );
  expect(bothBad).toEqual({ verdicts: [3, 0, 0, 1, 1, 1], route: 'lc' });
  expect(bothGood).toEqual({ verdicts: [3, 0, 0, 0, 0, 1], route: 'lc' });
});

test('a document that has only its opening cannot be answered from', async () => {
  await expect(selectPassages('lc', buildQuery({}, { fullLength: 900 }), await resolveModel({}))).rejects.toThrow(
    'line 1: it has a "fullLength", so its text is only an opening',
  );
});

test.each([
  ['It was $6.833 million.', '$6,833,000', 1, 0],
  ['It was $6,833,000.', '6,833 thousand dollars', 1, 0],
  ['It was 6.8.', '$6.8 million', 1, 1],
  ['It was $6.833 billion.', '$6,833,000', 0, 0],
  ['There are no mentions of it.', 'The text does not specify that.', 1, 0],
])('"%s" for "%s" scores %d, or %d without lenientScoring', (answer, truth, lenient, strict) => {
  expect(scoreAnswer(answer, truth, 'What was it?', { lenientScoring: true })).toBe(lenient);
  expect(scoreAnswer(answer, truth, 'What was it?')).toBe(strict);
});

describe('a new job', () => {
  test('has the encoder student, and decides by the gain unless it sets a threshold', async () => {
    expect(await resolveModel({})).toMatchObject({ student: 'encoder', gain: { margin: 0.01, price: 0.01 } });
    expect(await resolveModel({ threshold: 0.2 })).toMatchObject({ student: 'encoder', gain: false });
  });

  test.each([{ layers: 3 }, { student: 'transformer' }, { from: 'run' }])(
    'with %o gets no additions',
    async (model) => {
      expect(await resolveModel(model)).not.toHaveProperty('gain');
    },
  );

  test.each([
    [{ student: 'encoder', layers: 3 }, 'model.layers: only the transformer has it'],
    [{ gain: {}, threshold: 0.2 }, 'model.threshold: it has no effect when the gain decides'],
  ])('with %o is refused', async (model, message) => {
    await expect(resolveModel(model)).rejects.toThrow(message);
  });
});

describe('cross-validation', () => {
  test('holds each document out once, in a fold or for validation', () => {
    const documents = range(20).map(String);
    const heldOut = [false, true].flatMap((validation) => listFolds(documents, { folds: 3, validation }).flat());
    expect(heldOut.sort()).toEqual(documents.sort());
  });

  test('compares with a random router that spends as many tokens', () => {
    const fixed = { ragScore: 0, ragTokens: 10, lcTokens: 30 };
    const { scoreOverRandom } = summarizeByDocument([
      { ...fixed, document: 'a', lcScore: 1, score: 1, tokens: 30 },
      { ...fixed, document: 'a', lcScore: 0, score: 0, tokens: 10 },
      { ...fixed, document: 'b', lcScore: 1, score: 0, tokens: 10, lcTokens: 50 },
    ]);
    // 20 of the 80 further tokens buy a random router a quarter of the whole text's two right answers.
    expect(mean(scoreOverRandom)).toBeCloseTo((1 - 2 / 4) / 3, 10);
  });
});
