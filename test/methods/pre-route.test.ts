import { describe, expect, test, vi } from 'vitest';
import { scoreAnswer } from '../../applications/rag-router/answer-scoring.js';
import { chooseIdealRoute } from '../../applications/rag-router/decision.js';
import { measureRoutes } from '../../applications/rag-router/measurement.js';
import { buildRoutingMetadata } from '../../applications/rag-router/metadata.js';
import { parseRoutingQueries } from '../../applications/rag-router/query.js';
import { buildRoutingPrompt, parseRationale } from '../../applications/rag-router/rationale.js';
import { routeQuestions, routingSchema } from '../../applications/rag-router/routing.js';
import { sampleRationale } from '../../applications/rag-router/teacher-labels.js';
import { TransformerStudent, tokenizeMetadata } from '../../applications/rag-router/transformer-student.js';
import { countTokens, splitIntoChunks } from '../../datasets/ranking/text-chunks.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { Pass } from '../../models/nn/layer.js';
import { mean, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { rationale, scripted } from '../support/chat.js';
import { engineOf } from '../support/engines.js';
import { computed, rankerOf, recordsOf } from '../support/rankings.js';

const small = { retrieval: { chunkTokens: 6, overlap: 0, top: 1 }, answerer: { window: 400 } };
const { options, model, weights, data } = await rankerOf('pre-route', small);
const text = range(40)
  .map((i) => `Crate c${i} weighs ${100 + i} kg.`)
  .join(' ');
const buildQuery = (body = text, search = {}) =>
  parseRoutingQueries(
    recordsOf([{ question: 'What does c7 weigh?', ...search }]),
    recordsOf([{ id: 'd', text: body }]),
  )[0];
const routed = (chat, how, { body = text, question = 'What does c7 weigh?', trained = { model, weights } } = {}) =>
  routeQuestions(
    { engine: () => engineOf('cpu'), trained, chat },
    recordsOf([{ question }]),
    recordsOf([{ id: 'd', text: body }]),
    routingSchema.parse(how),
  );

test('the long context is ideal only where it does strictly better', () => {
  expect(chooseIdealRoute({ lc: 1, rag: 0 })).toBe('lc');
  expect(chooseIdealRoute({ lc: 1, rag: 1 })).toBe('rag');
  expect(chooseIdealRoute({ lc: 0, rag: 0 })).toBe('rag');
  expect(chooseIdealRoute({ lc: 0, rag: 1 })).toBe('rag');
});

test('chunks overlap as asked, and are slices of the text', () => {
  const cut = (body) => splitIntoChunks(body, { chunkTokens: 3, overlap: 1 });
  expect(cut('a  b, c\n猫犬')).toEqual(['a  b,', ', c\n猫', '猫犬']);
  expect(cut('a')).toEqual(['a']);
  expect(cut(' ')).toEqual([]);
  expect(countTokens('x'.repeat(25))).toBe(3);
});

test('routing neither retrieves nor answers, and sees nothing of the text after its opening', async () => {
  const chat = scripted();
  const encoder = { pooled: vi.fn() };
  const dense = await rankerOf('pre-route', { ...small, retrieval: { by: 'encoder' } });
  dense.model.assets.text = encoder;
  expect(await routed(chat, {}, { trained: dense })).toEqual([
    { route: expect.any(String), reason: expect.stringMatching(/^It .*cost\.$/) },
  ]);
  expect(chat.asked).toEqual([]);
  expect(encoder.pooled.mock.calls).toEqual([]);
  const [own, late, early] = [text, text.replace('c39', 'zzz'), text.replace('c1 ', 'zzz ')].map((body) =>
    buildRoutingMetadata(buildQuery(body), options),
  );
  expect(buildRoutingPrompt(late)).toEqual(buildRoutingPrompt(own));
  expect(tokenizeMetadata(late)).toEqual(tokenizeMetadata(own));
  expect(buildRoutingPrompt(early)).not.toEqual(buildRoutingPrompt(own));
});

describe('rejection sampling', () => {
  const item = { metadata: buildRoutingMetadata(buildQuery(), options), ideal: 'lc' };

  test("keeps the teacher's first well-formed rationale with the ideal route, of at most 4", async () => {
    const lucky = scripted(rationale('RAG'), 'DECISION: LC', rationale('LC'));
    const unlucky = scripted(...range(9).map(() => rationale('RAG')));
    expect(await sampleRationale(item, options, new SeededRandom(1), lucky)).toEqual({
      verdicts: [0, 0, 0, 0, 0, 0],
      route: 'lc',
    });
    expect(await sampleRationale(item, options, new SeededRandom(1), unlucky)).toBeUndefined();
    expect(lucky.asked.length).toBe(3);
    expect(unlucky.asked.length).toBe(4);
  });

  test('leaves no wrong route of a teacher that errs', async () => {
    const routes = async (rejection) =>
      (
        await Promise.all(
          range(400).map((i) =>
            sampleRationale(item, { ...options, teacherErrors: 0.2, rejection }, new SeededRandom(i)),
          ),
        )
      ).flatMap((kept) => kept?.route ?? []);
    expect(new Set(await routes(true))).toEqual(new Set(['lc']));
    expect(mean((await routes(false)).map((each) => Number(each === 'rag')))).toBeCloseTo(0.2, 1);
  });
});

test('the loss has no gradient at the places that would predict the prompt', async () => {
  const student = new TransformerStudent(options);
  const batch = {
    ...student.pack([buildRoutingMetadata(buildQuery(), options)]),
    ids: int32([1, 0, 1, 0, 1, 0, 1], [1, 1, 7]),
    ideal: int32([1]),
  };
  const { gradient } = await computed(weights, batch, (given, trace) => {
    const read = student.encodePrompts(given, new Pass(trace));
    const { rationaleLoss, probeLoss } = student.forward(given, new Pass(trace), read);
    return gradients(rationaleLoss.add(probeLoss).mean(), { gradient: read.states });
  });
  expect(gradient.data.slice(0, -8).some(Boolean)).toBe(false);
  expect(gradient.data.slice(-8).every(Boolean)).toBe(true);
});

test('a malformed reply and a document that is too long both give retrieval, and say why', async () => {
  expect(await routed(scripted('Read it all, I think.'), { router: 'llm' })).toMatchObject([
    { route: 'rag', flag: 'malformed' },
  ]);
  for (const router of ['llm', 'trained', 'lc'])
    expect(await routed(scripted(), { router }, { body: text + text })).toEqual([
      { route: 'rag', flag: 'too long', reason: 'The document has 480 tokens, and the answering model reads 400.' },
    ]);
  expect(parseRationale('TASK: guess\nDECISION: **LC**')).toEqual({ route: 'lc' });
});

test('only the chosen route runs, and Self-Route reads it all when retrieval cannot answer', async () => {
  expect(await routed(undefined, { router: 'rag', until: 'passages' })).toMatchObject([
    { passages: ['Crate c7 weighs 107 kg.'] },
  ]);
  const answerWith = (router, chat) => routed(chat, { router, until: 'answer' });
  /** For each request to the model, whether it had the end of the document. */
  const sawWholeText = ({ asked }) => asked.map(([, { content }]) => content.includes('c39'));

  const choosesLc = scripted(rationale('LC'), '107');
  expect(await answerWith('llm', choosesLc)).toMatchObject([{ route: 'lc', answer: '107' }]);
  expect(sawWholeText(choosesLc)).toEqual([false, true]);

  const answersAtOnce = scripted('107');
  expect(await answerWith('self', answersAtOnce)).toMatchObject([{ route: 'rag', answer: '107' }]);
  expect(sawWholeText(answersAtOnce)).toEqual([false]);

  const abstainsFirst = scripted('unanswerable', '107');
  expect(await answerWith('self', abstainsFirst)).toMatchObject([{ route: 'lc', answer: '107' }]);
  expect(sawWholeText(abstainsFirst)).toEqual([false, true]);
});

test.each([
  ['', ''],
  ['猫は何キロ？', '猫は四キロです。'],
  ['why '.repeat(1e5), 'word '.repeat(2e5)],
])('empty, foreign and very long text get a route (%#)', async (question, body) => {
  const [{ route: chosen, passages }] = await routed(undefined, { until: 'passages' }, { question, body });
  expect(['rag', 'lc']).toContain(chosen);
  expect(passages.every((passage) => body.includes(passage))).toBe(true);
  expect(passages.join('').length).toBeLessThan(100);
});

test("a question with only its answer is measured by the site's model, and is refused with none", async () => {
  const query = buildQuery(text, { answer: '107 kg' });
  expect(
    await measureRoutes(query, options, { chat: scripted('The text does not mention it.', 'It weighs 107.0 kg.') }),
  ).toMatchObject({ scores: { rag: 0, lc: 1 }, ideal: 'lc', abstained: true });
  expect(() => model.check({ ...data, all: [query.search, query.document] })).toThrow('line 1: it needs the "scores"');
  await expect(routed(undefined, { until: 'answer' })).rejects.toThrow('takes a language model');
});

test.each([
  ['It was $234,051 in 2024.', '$234051.', 1],
  ['It was $9 in 2024.', 'In 2024, $234,051.', 0],
  ['It learns from unaligned data.', 'By learning from data.', 1],
  ['The report does not explicitly mention it.', 'It does not specify that.', 1],
  ['It is 5.', 'It does not specify that.', 0],
])('"%s" for "%s" scores %d', (answer, truth, score) => {
  expect(scoreAnswer(answer, truth, 'What was it in 2024?')).toBe(score);
});
