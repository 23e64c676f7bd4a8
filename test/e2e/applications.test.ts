import { expect, onTestFinished, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { createClient } from '../../dist/client/node/index.js';
import { packagePath } from '../../shared/node/files.js';
import { endpoint, rationale } from '../support/chat.js';
import { covey, sets, simulated } from '../support/cli.js';
import { serve } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { posts, rankingJob } from '../support/rankings.js';

function clientOf(options) {
  const client = createClient({ state: scratch(), backend: 'cpu', ...options });
  onTestFinished(() => client.close());
  return client;
}

test('covey anonymize says what it changed and why, and a trained model finds what the lists lack', async () => {
  const cwd = scratch({ 'posts.jsonl': toJsonLines([{ post: 'Mail a@b.co' }, { post: '' }]) });
  const post = 'Thanks for the invite, see you there. I had schnitzel in Graz.';
  expect(await covey(['anonymize', post, '--no-entities'], { cwd })).toMatchObject({
    stdout: `${post.replace('Graz', 'Europe')}\n`,
    stderr: 'Intent: social.\n  "Graz" -> "Europe": location at L3, where L1 is allowed; it is a listed term\n',
  });
  expect(
    (await covey(['anonymize', '--data', 'posts.jsonl', '--json', '--no-entities'], { cwd })).events.map(
      ({ text }) => text,
    ),
  ).toEqual(['Mail [removed]', '']);
  const { done } = await simulated(
    cwd,
    packagePath('examples', 'intent-anony.yaml'),
    '--out',
    'run',
    ...sets({ rounds: 5 }),
    '--workers',
    '1',
  );
  expect(done.metrics.intentAccuracy).toBeGreaterThan(0.9);
  const { stdout } = await covey(
    ['anonymize', post, '--model', 'run', '--backend', 'cpu', '--limits', '{ location: BAN }', '--no-entities'],
    { cwd },
  );
  expect(stdout).toBe('Thanks for the invite, see you there. I had [removed] in [removed].\n');

  const { url } = await endpoint(() => post);
  expect(await covey(['anonymize', post, '--limits', '{ locaton: BAN }'], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Did you mean "location"?'),
  });
  const failed = await covey(['anonymize', post, '--llm', `{ url: ${url}, model: mock }`, '--no-entities'], { cwd });
  expect(failed.status).toBe(1);
  expect(failed.stdout.trim()).toBe('');
  expect(failed.stderr).not.toContain('Graz');
});

test('covey anonymize finds names with an entity model, warns if the default one cannot be had, and refuses another kind', async () => {
  const cwd = scratch();
  const entities = packagePath('test', 'fixtures', 'entity-recognizer');
  const named = await covey(['anonymize', 'we met Anna in Tulsa', '--entities', entities, '--backend', 'cpu'], { cwd });
  expect(named.stdout).toBe('we met [removed] in a certain place\n');

  const env = { HF_HUB_OFFLINE: '1', HF_HOME: cwd, XDG_CACHE_HOME: cwd };
  const offline = await covey(['anonymize', 'Mail Anna at a@b.co'], { cwd, env });
  expect(offline).toMatchObject({ status: 0, stdout: 'Mail Anna at [removed]\n' });
  expect(offline.stderr).toContain('Warning: most names will stay');

  const other = await covey(['anonymize', 'Hi', '--entities', scratch({ 'config.json': '{}' })], { cwd });
  expect(other).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining('token classifier') });
});

test("an app's router is taught by the endpoint that it names, outlasts the next job, and routes as the command does", async () => {
  const { url, model, requests } = await endpoint(({ messages: [{ content: task }, { content }] }) => {
    if (task.includes('DECISION')) return rationale(content.includes('Count') ? 'LC' : 'RAG');
    return content.includes('Count') && content.length < 200 ? 'unanswerable' : '42';
  });
  const document = { id: 'report', text: 'The answer is 42. '.repeat(40) };
  const questions = ['Count them', 'Name it', 'Count all', 'Name one'].map((question) => ({
    question,
    answer: '42',
    split: 'train',
  }));
  const job = rankingJob('pre-route', 1);
  const server = await serve({
    ...job,
    method: 'pre-route',
    model: { ...job.model, dropout: 0, retrieval: { chunkTokens: 10, overlap: 0, top: 1 } },
    data: { testFraction: 0 },
    train: { steps: 60, optimizer: { lr: 0.01 } },
  });
  const state = scratch();
  const first = clientOf({ state, data: [document, ...questions], llm: { url, model } });
  await first.join(server.address);
  await first.close();
  expect(requests).toHaveLength(3 * questions.length);

  const later = clientOf({ state, data: posts('a') });
  await later.join((await serve({ ...rankingJob('intent-anony', 1), method: 'intent-anony' })).address);
  expect(await later.anonymize(['I live in Graz.'], { limits: { location: 'BAN' } })).toMatchObject([
    { text: 'I live in [removed].' },
  ]);
  const routed = await later.route(questions.slice(0, 2), { context: [document], until: 'passages' });
  expect(routed.map(({ route }) => route)).toEqual(['lc', 'rag']);
  expect(routed[0].passages[0]).toHaveLength(document.text.trim().length);
  expect(routed[1].passages[0]).toHaveLength(35);
  const cwd = scratch({ 'report.md': document.text });
  const { stdout } = await covey(
    ['predict', server.out, '--prompt', 'Count them', '--context', 'report.md', '--backend', 'cpu'],
    { cwd },
  );
  expect(stdout).toBe(`route,reason\nlc,${routed[0].reason}\n`);
});
