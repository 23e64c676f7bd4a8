import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { resolveJob } from '../../jobs/resolve.js';
import { encodeFileStart, encodeRound, readLastRound } from '../../server/trackers/event-file.js';
import { TIMEOUT_MS, TrackerFeed } from '../../server/trackers/feed.js';
import { createMlflowTracker } from '../../server/trackers/mlflow.js';
import { createTrackers, RunTracking } from '../../server/trackers/run-tracking.js';
import { createTensorBoardTracker } from '../../server/trackers/tensorboard.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { recorder, serveInMemory, tally } from '../support/federation.js';
import { filesUnder, scratch } from '../support/files.js';
import { startMockMlflow, stepsOf } from '../support/mock-mlflow.js';
import { createVirtualClock } from '../support/virtual-clock.js';

afterEach(() => vi.unstubAllEnvs());

const { job } = await resolveJob({ rounds: 5 });
const roundOf = (round, scalars = { loss: 1 / round }) => ({ round, timeMs: 1000 * round, scalars });
const roundsUpTo = (last) => range(last).map((i) => roundOf(i + 1));

function startFeed(tracker, history = []) {
  const clock = createVirtualClock();
  const log = recorder();
  const feed = new TrackerFeed(tracker, {
    clock,
    history,
    describeRun: () => ({ id: 'abcdef0123456789', name: 'my run', job, tags: {} }),
    warn: (message) => log.onEvent({ event: 'warning', message }),
  });
  const finish = (outcome = 'finished') => {
    feed.end(outcome);
    return feed.done;
  };
  const seesWarning = async (count) => (await log.sees({ event: 'warning' }, count)).message;
  return { feed, clock, finish, seesWarning, warnings: log.events };
}

describe('TensorBoard', () => {
  const stored = readFileSync(packagePath('test', 'fixtures', 'trackers', 'events.bin'));

  test("an event file has the bytes that TensorBoard's own writer gives", () => {
    const first = { round: 199, timeMs: 1700000000250, scalars: { accuracy: 0.75, loss: 0 } };
    const second = { round: 200, timeMs: 1700000001500, scalars: { précision: 0.1, 'round/bytesUp': 1e40 } };
    expect(Buffer.concat([encodeFileStart(first), encodeRound(first), encodeRound(second)])).toEqual(stored);
  });

  test('a record that is cut short or damaged does not count', () => {
    expect(readLastRound(stored)).toBe(200);
    expect(readLastRound(stored.subarray(0, -1))).toBe(199);
    expect(readLastRound(Buffer.from(stored.with(-8, 7)))).toBe(199);
    expect(readLastRound(stored.subarray(0, 5))).toBeUndefined();
  });

  test('a resumed run writes a later file, from the round that a crash cut short', async () => {
    const folder = scratch();
    await startFeed(createTensorBoardTracker(folder), roundsUpTo(3)).finish();
    const [first] = filesUnder(folder);
    expect(first).toMatch(/^my-run-abcdef01.events\.out\.tfevents\.\d{10}\./);
    truncateSync(join(folder, first), readFileSync(join(folder, first)).length - 3);

    await startFeed(createTensorBoardTracker(folder), roundsUpTo(4)).finish();
    const expected = Buffer.concat([encodeFileStart(roundOf(3)), encodeRound(roundOf(3)), encodeRound(roundOf(4))]);
    expect(readFileSync(join(folder, filesUnder(folder)[1]))).toEqual(expected);

    await startFeed(createTensorBoardTracker(folder), roundsUpTo(4)).finish();
    expect(filesUnder(folder)).toHaveLength(2);
  });

  test('a folder that cannot be written gives a warning', async () => {
    const file = join(scratch({ file: '' }), 'file');
    const { finish, seesWarning } = startFeed(createTensorBoardTracker(file), roundsUpTo(1));
    expect(await seesWarning(1)).toContain('part of that path is a file');
    await finish();
  });
});

describe('MLflow', () => {
  test('a run that is resumed with more rounds stays one run, and has each round once', async () => {
    const mlflow = await startMockMlflow();
    const first = await serveInMemory({ rounds: 2, clients: { count: 1 } }, { method: tally() });
    first.client('a');
    await first.finished;
    await first.close();
    for (const [resumes, rounds] of [3, 5].entries()) {
      const { out, homes } = first;
      const trackers = { mlflow: { url: mlflow.url, experiment: 'fruit' } };
      const server = await serveInMemory({ rounds, clients: { count: 1 } }, { method: tally(), out, homes, trackers });
      server.client('a');
      await mlflow.sees({ status: 'FINISHED' }, resumes + 1);
      await server.close();
    }
    expect(mlflow.experiments).toEqual(['fruit']);
    expect(mlflow.runs).toHaveLength(1);
    expect(stepsOf(mlflow.runs[0], 'round/clients')).toEqual([1, 2, 3, 4, 5]);
    expect(mlflow.runs[0].params).toMatchObject({ 'method.name': 'tally', 'clients.count': '1' });
    expect(mlflow.runs[0].tags['covey.rounds']).toBe('5');
  });

  test('a run finishes and closes while the tracker has not answered', async () => {
    const mlflow = await startMockMlflow();
    mlflow.intercept = () => true;
    // This clock stands still, so no request times out.
    const options = { method: tally(), clock: createVirtualClock(), trackers: { mlflow: { url: mlflow.url } } };
    const server = await serveInMemory({ rounds: 3, clients: { count: 1 } }, options);
    server.client('a');
    expect((await server.finished).last.round).toBe(3);
    await server.close();
    await mlflow.sees({ path: 'experiments/get-by-name' });
    options.clock.advance(TIMEOUT_MS);
    expect((await server.sees({ event: 'warning' }, 2)).message).toMatch(/^Gave up on MLflow .* did not answer within/);
  });

  test('an outage gives one warning, and the missed rounds follow once it is over', async () => {
    const mlflow = await startMockMlflow();
    const { feed, clock, finish, seesWarning, warnings } = startFeed(createMlflowTracker({ url: mlflow.url }));
    feed.add(roundOf(1));
    await mlflow.sees({ path: 'runs/log-batch' }, 2);
    mlflow.intercept = (_, response) => response.writeHead(503).end('<html>');
    feed.add(roundOf(2));
    expect(await seesWarning(1)).toContain('HTTP 503');
    feed.add(roundOf(3));
    mlflow.intercept = undefined;
    clock.advance(1000);
    expect(await seesWarning(2)).toContain('works again');
    await finish('failed');
    expect(stepsOf(mlflow.runs[0], 'loss')).toEqual([1, 2, 3]);
    expect(mlflow.runs[0].status).toBe('FAILED');
    expect(warnings).toHaveLength(2);
  });

  test('rounds that are run again after a restore are sent again', async () => {
    const mlflow = await startMockMlflow();
    await startFeed(createMlflowTracker({ url: mlflow.url }), roundsUpTo(3)).finish();
    const { feed, finish } = startFeed(createMlflowTracker({ url: mlflow.url }), roundsUpTo(1));
    feed.add(roundOf(2));
    await finish('stopped');
    expect(stepsOf(mlflow.runs[0], 'loss')).toEqual([1, 2, 3, 2]);
    expect(mlflow.runs[0].status).toBe('KILLED');
  });

  test('a long history, odd names and values that JSON lacks all get through', async () => {
    const mlflow = await startMockMlflow();
    const scalars = { 'pass@1 (a+b)': Infinity, ...Object.fromEntries(range(30).map((i) => [`m${i}`, i])) };
    const history = range(60).map((i) => roundOf(i + 1, scalars));
    const { finish, warnings } = startFeed(createMlflowTracker({ url: mlflow.url }), history);
    await finish();
    expect(warnings).toEqual([]);
    expect(mlflow.runs[0].metrics).toHaveLength(60 * 31);
    expect(mlflow.runs[0].metrics[0]).toEqual({ key: 'pass_1 _a_b_', value: 'Infinity', timestamp: 1000, step: 1 });
  });

  test("a secret cohort's size shows in no count, size or time", async () => {
    const mlflow = await startMockMlflow();
    const sampled = (await resolveJob({ privacy: { dp: true }, clients: { count: 100, perRound: 10 } })).job;
    const summary = (round) => ({
      round,
      metrics: { epsilon: round },
      clients: 9,
      seconds: round,
      bytesUp: 1,
      bytesDown: 1,
    });
    const tracking = new RunTracking({ mlflow: { url: mlflow.url } });
    const run = { name: 'private', job: sampled, record: { id: 'ab' }, clock: createVirtualClock(), warn() {} };
    tracking.start(run, [summary(1), summary(2)]);
    tracking.add(summary(3));
    tracking.end('finished');
    await mlflow.sees({ status: 'FINISHED' });
    const { metrics } = mlflow.runs[0];
    expect(metrics.map(({ key }) => key)).toEqual(['epsilon', 'epsilon', 'epsilon']);
    expect(new Set(metrics.map(({ timestamp }) => timestamp)).size).toBe(1);
  });

  test.each([
    [{ MLFLOW_TRACKING_TOKEN: 'sesame\n' }, 'Bearer sesame'],
    [
      { MLFLOW_TRACKING_USERNAME: 'Aladdin', MLFLOW_TRACKING_PASSWORD: 'open sesame' },
      'Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==',
    ],
  ])('credentials %j are sent, and no warning repeats an answer that quotes them', async (environment, header) => {
    for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
    const mlflow = await startMockMlflow();
    mlflow.intercept = ({ headers: { authorization } }, response) =>
      response.writeHead(401).end(JSON.stringify({ error_code: authorization, message: authorization }));
    const { finish, seesWarning, warnings } = startFeed(createMlflowTracker({ url: mlflow.url }), roundsUpTo(1));
    expect(await seesWarning(1)).toContain('HTTP 401. Set MLFLOW_TRACKING_TOKEN');
    await finish();
    expect(mlflow.events[0].authorization).toBe(header);
    expect(JSON.stringify(warnings)).not.toContain(header.split(' ')[1]);
  });

  test('a redirect is not followed', async () => {
    const [mlflow, other] = [await startMockMlflow(), await startMockMlflow()];
    mlflow.intercept = ({ url }, response) => response.writeHead(307, { location: other.url + url }).end();
    const { finish, seesWarning } = startFeed(createMlflowTracker({ url: mlflow.url }), roundsUpTo(1));
    expect(await seesWarning(1)).toContain('HTTP 307');
    await finish();
    expect(other.events).toEqual([]);
  });

  test.each([
    ['localhost:5000', {}, "give a tracking server's address"],
    ['sqlite:///mlflow.db', {}, "give a tracking server's address"],
    ['http://me:sesame@localhost', {}, 'leave credentials out'],
    ['http://localhost', { MLFLOW_TRACKING_TOKEN: 'open\nsesame' }, 'has a line break'],
    ['http://localhost', { MLFLOW_TRACKING_PASSWORD: 'sesame' }, 'go together'],
  ])('%s with %j is refused, and no secret is quoted', (url, environment, message) => {
    for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
    expect(() => createTrackers({ mlflow: { url } })).toThrow(message);
    expect(() => createTrackers({ mlflow: { url } })).not.toThrow('sesame');
  });
});
