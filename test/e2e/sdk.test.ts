import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../dist/client/node/index.js';
import { findMethod } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, start } from '../support/cli.js';
import { gate, recorder, serve } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { riddleJob, riddles } from '../support/riddles.js';

const EVENTS = [
  'engine',
  'connected',
  'started',
  'accepted',
  'refused',
  'warning',
  'model',
  'paused',
  'resumed',
  'finished',
];

function clientOf(options) {
  const client = createClient({ state: scratch(), backend: 'cpu', ...options });
  const log = recorder();
  for (const event of EVENTS) client.on(event, (details) => log.onEvent({ event, ...details }));
  onTestFinished(() => client.close());
  return Object.assign(client, log);
}

function fruit(rows, seed, options) {
  const [header, ...lines] = fruitCsv(rows, seed, options).trim().split('\n');
  return lines.map((line) =>
    Object.fromEntries(line.split(',').map((cell, i) => [header.split(',')[i], i < 3 ? Number(cell) : cell])),
  );
}

const train = { epochs: 3, batchSize: 8, optimizer: { lr: 0.05 } };
const apple = { noise: 0, grams: 180, acid: 0.004 };
const lime = { grams: 60, acid: 0.05, noise: 0 };
const labelsOf = async (client, ...rest) => (await client.predict(...rest)).map(({ label }) => label);

test('objects, arrays, a stream and files train one model, which each client then has offline', async () => {
  const server = await serve({ rounds: 2, model: 'linear', train, clients: { count: 5 } });
  const rows = fruit(120, 1);
  const state = scratch();
  const arrays = {
    features: rows.map(({ grams, acid, noise }) => Float32Array.of(acid, grams, noise)),
    labels: rows.map((row) => row.fruit),
  };
  const clients = [
    clientOf({ data: rows, state, threads: 2 }),
    clientOf({ data: arrays, columns: ['acid', 'grams', 'noise'] }),
    clientOf({ data: ReadableStream.from(rows.slice(0, 50)) }),
    clientOf({ data: join(scratch({ 'fruit.csv': fruitCsv(60, 2) }), 'fruit.csv') }),
    clientOf({ data: new File([fruitCsv(60, 3)], 'fruit.csv') }),
  ];
  await Promise.all(clients.map((client, i) => client.join(server.address, { name: `site-${i}` })));
  expect((await server.finished).last).toMatchObject({ clients: 5, metrics: { accuracy: expect.closeTo(1, 0.7) } });
  await server.close();
  expect(clients[0].events.map(({ event }) => event).join(' ')).toMatch(
    /^engine connected started model accepted .* finished$/,
  );
  expect(
    await labelsOf(clients[1], [
      [0.004, 180, 0],
      [0.05, 60, 0],
    ]),
  ).toEqual(['apple', 'lime']);

  await clients[0].close();
  const later = clientOf({ state });
  expect(await later.predict([apple, lime])).toEqual(await clients[3].predict([apple, lime]));
  await expect(later.predict([{ grams: 1 }])).rejects.toThrow('Example 1: it has no "acid"');
  await expect(later.predict([apple], { model: 'personal' })).rejects.toThrow('no personal model yet');
});

/**
 * FedPer, whose server stops before each round until the test lets it go on, and notes how many rows the client trained
 * on.
 */
async function serveRoundByRound(rounds) {
  const base = await findMethod('fedper');
  const gates = range(rounds + 1).map(gate);
  const weights = [];
  const create = (setup) => {
    const method = base.create(setup);
    return {
      ...method,
      async round(state, federation) {
        await gates[federation.round].opened;
        for await (const { weight } of await federation.collect(method.tasks[0], state)) weights.push(weight);
        return state;
      },
    };
  };
  const server = await serve(
    { rounds, train, clients: { count: 1 }, data: { testFraction: 0 } },
    { method: { ...base, create } },
  );
  // This runs before the server's closing, which waits for its round.
  onTestFinished(() => gates.map(({ open }) => open()));
  return { ...server, weights, allow: (round) => gates[round].open() };
}

test('data grows between rounds, a bad example is left out by name, and the personal model is there in mid-run', async () => {
  const server = await serveRoundByRound(2);
  const client = clientOf({ data: fruit(30, 1, { kinds: ['apple', 'lime'] }), labels: ['plum'] });
  const joined = client.join(server.address, { name: 'a' });
  server.allow(1);
  await client.sees({ event: 'model', kind: 'personal' });
  client.add([{ ...apple, fruit: 'kiwi' }, { ...apple, grams: 'heavy', fruit: 'apple' }, ...fruit(12, 2)]);
  expect(await labelsOf(client, [apple, lime])).toEqual(['apple', 'lime']);
  // The examples went to the worker before that second call did.
  await client.predict([apple]);
  server.allow(2);
  await joined;
  expect(server.weights).toEqual([30, 42]);
  expect(client.matching({ event: 'warning' }).map(({ message }) => message)).toEqual([
    'Example 31 does not fit this run: it has the label "kiwi", and the federation\'s labels are apple, lime, plum. It is left out.',
    'Example 32, column "grams": "heavy" is not a number. It is left out.',
  ]);
});

test('stored examples train after a restart, the oldest go, and clearing them takes the client away until it has more', async () => {
  const options = { state: scratch(), maxStoredExamples: 40, labels: ['apple', 'lime', 'plum'] };
  const earlier = clientOf({ ...options, data: fruit(20, 1) });
  for (const example of fruit(10, 2)) earlier.add([example]);
  await earlier.close();

  const server = await serveRoundByRound(3);
  const client = clientOf({ ...options, data: fruit(20, 1) });
  const joined = client.join(server.address, { name: 'a' });
  server.allow(1);
  await server.sees({ event: 'round', round: 1 });
  await expect(clientOf(options).join(server.address)).rejects.toThrow(/Another client is using .*examples/);
  client.add(fruit(25, 3));
  // The examples go to the worker before the second of these calls does.
  await client.predict([apple]);
  await client.predict([apple]);
  server.allow(2);
  await server.sees({ event: 'round', round: 2 });

  await client.clearExamples();
  expect(readdirSync(join(options.state, 'examples', 'files'))).toEqual([]);
  await server.sees({ event: 'left' });
  client.add(fruit(12, 4));
  await server.sees({ event: 'joined' }, 2);
  server.allow(3);
  await joined;
  expect(server.weights).toEqual([30, 40, 12]);
  expect(client.matching({ event: 'warning' })).toEqual([]);
});

test('a damaged model or example is an error that names its file, and clearing the examples is a way on', async () => {
  const options = { state: scratch(), maxStoredExamples: 40 };
  const job = { rounds: 1, clients: { count: 1 } };
  const earlier = clientOf({ ...options, data: ReadableStream.from(fruit(30, 1)) });
  await earlier.join((await serve(job)).address);
  await earlier.close();
  const [model, examples] = ['models/shared', 'examples/files/0'].map((name) => join(options.state, name));
  for (const path of [model, examples]) {
    const bytes = readFileSync(path);
    bytes[bytes.length - 2] ^= 1;
    writeFileSync(path, bytes);
  }

  const { address } = await serve(job);
  const client = clientOf(options);
  await expect(client.predict([apple])).rejects.toThrow(`${model} is damaged`);
  await expect(client.join(address)).rejects.toThrow(`${examples} is damaged`);
  await client.clearExamples();
  client.add(fruit(30, 2));
  await client.join(address);
  expect(await client.predict([apple])).toHaveLength(1);
});

test.each([
  [{ maxStoredExamples: 0.5 }, 'a whole number above 0'],
  [{ maxStoredExamples: 5, minExamples: 6 }, 'keeps only 5'],
  [{ maxStoredExamples: 5, data: 'fruit.csv' }, 'reads a file stores no examples'],
])('%j is refused', (options, message) => expect(() => clientOf(options)).toThrow(message));

test('join rejects if the app has nothing left to run that could let it go on, and otherwise waits for add', async () => {
  const { address } = await serve({ rounds: 1, clients: { count: 1 } });
  const app = `
    import { CoveyError, createClient } from '${pathToFileURL(packagePath('dist', 'client', 'node', 'index.js'))}';
    const client = createClient({ state: 'state', backend: 'cpu', minExamples: 20 });
    const rows = ${JSON.stringify(fruit(20, 1))};
    const join = () => client.join('${address}').then(() => 'joined', (error) => error instanceof CoveyError && error.message);
    console.log(await join());
    client.add(rows.slice(0, 5));
    console.log(await join());
    client.add(rows.slice(5));
    client.pause();
    console.log(await join());
    client.resume();
    await client.clearExamples();
    client.on('warning', () => setTimeout(() => client.add(rows), 10));
    console.log(await join());`;
  const { status, stdout } = await covey([], { main: 'app.mjs', cwd: scratch({ 'app.mjs': app }) });
  expect(stdout.trim().split('\n')).toEqual([
    expect.stringContaining('The client has no data'),
    expect.stringContaining('has 5 of the 20 examples'),
    expect.stringContaining('The client is paused'),
    'joined',
  ]);
  expect(status).toBe(0);
});

test('a client is away while it is paused or not eligible, and comes back with its state', async () => {
  const server = await serveRoundByRound(3);
  const client = clientOf({ data: fruit(30, 1) });
  let charging = true;
  const joined = client.join(server.address, { eligible: () => charging, eligibleEveryMs: 10 });
  const setCharging = (value) => () => {
    charging = value;
  };
  for (const [round, stop, go] of [
    [1, () => client.pause(), () => client.resume()],
    [2, setCharging(false), setCharging(true)],
  ]) {
    await server.sees({ event: 'joined' }, round);
    server.allow(round);
    await server.sees({ event: 'round', round });
    stop();
    await server.sees({ event: 'left' }, round);
    go();
  }
  server.allow(3);
  await joined;
  expect(server.weights).toHaveLength(3);
  expect(client.matching({ event: 'paused' })).toHaveLength(2);
  expect(client.matching({ event: 'resumed' })).toHaveLength(2);
});

test('aborting stops a task that would never end, and the client can join again', async () => {
  const endless = await serve({ clients: { count: 1 }, train: { steps: 2 ** 40 } });
  const client = clientOf({ data: fruit(30, 1) });
  const stop = new AbortController();
  const joined = client.join(endless.address, { signal: stop.signal });
  await client.sees({ event: 'started' });
  stop.abort(new Error('the user left'));
  await expect(joined).rejects.toThrow('the user left');
  await endless.sees({ event: 'left' });
  await client.join((await serve({ rounds: 1, clients: { count: 1 } })).address);
  expect(client.matching({ event: 'finished' })).toHaveLength(1);
});

test('a job is proposed before anything is sent, and a language model then answers prompts', async () => {
  const server = await serve({ ...riddleJob('hacpo', 1), rounds: 1 });
  const client = clientOf({ data: riddles('x') });
  const proposals = [];
  const approve = (proposal) => proposals.push(proposal) > 1;
  await expect(client.join(server.address, { approve })).rejects.toThrow('not approved');
  expect(server.matching({ event: 'joined' })).toEqual([]);
  expect(proposals[0].fields[0]).toMatchObject({ field: 'rollouts', kind: 'text', seen: 'own' });
  await client.join(server.address, { approve });
  expect(await client.complete(['xy?'], { maxTokens: 3 })).toEqual([
    { text: expect.stringMatching(/^[xy?]{0,3}$/), finished: expect.any(Boolean) },
  ]);
});

test('an answer streams in pieces that join to the whole, and can be stopped', async () => {
  const from = packagePath('test', 'fixtures', 'language', 'gpt2');
  const server = await serve({ rounds: 1, clients: { count: 1 }, model: { name: 'pretrained', from } });
  const client = clientOf({ data: riddles('x') });
  await client.join(server.address);
  const options = { maxTokens: 12, temperature: 1 };
  const pieces = [];
  for await (const piece of client.stream('xy?', options)) pieces.push(piece);
  expect(pieces.length).toBeGreaterThan(1);
  expect(await client.complete(['xy?'], options)).toMatchObject([{ text: pieces.join('') }]);

  const stop = new AbortController();
  const readAndStop = async () => {
    for await (const _ of client.stream('xy?', { maxTokens: 1000, signal: stop.signal }))
      stop.abort(new Error('enough'));
  };
  await expect(readAndStop()).rejects.toThrow('enough');
  await expect(client.complete([5])).rejects.toThrow('prompts');
});

test('bad input is an error that the app can catch', async () => {
  const { address } = await serve({ clients: { count: 1 } });
  const failure = (options, invitation = address) =>
    clientOf(options)
      .join(invitation)
      .catch(({ code, message }) => `${code}: ${message}`);
  const badCell = [
    { ...apple, fruit: 'apple' },
    { ...apple, acid: 'sharp', fruit: 'lime' },
  ];
  expect(await failure({ data: { features: [[1]], labels: [] } })).toMatch(/^input: .*a label for each row/);
  expect(await failure({ data: badCell })).toMatch(/^input: .*Example 2, column "acid"/);
  expect(await failure({ data: fruit(9, 1), threads: 0 })).toMatch(/^input: .*threads: it must be above 0/);
  expect(await failure({ data: fruit(9, 1), memory: 'lots' })).toMatch(/^input: .*such as 4GB/);
  expect(await failure({ data: fruit(9, 1) }, 'covey://cut')).toMatch(/^input: .*damaged/);
});

test('importing it changes nothing, it prints nothing, and an app that is done exits by itself', async () => {
  const server = await serve({ rounds: 1, clients: { count: 1 } });
  const app = `
    const snapshot = () => JSON.stringify([Object.getOwnPropertyNames(globalThis), process.eventNames(), process.env]);
    const before = snapshot();
    const { createClient } = await import('${pathToFileURL(packagePath('dist', 'client', 'node', 'index.js'))}');
    const client = createClient({ state: 'state', data: 'fruit.csv' });
    const idle = process.getActiveResourcesInfo().filter((name) => /Process|Timeout|TCP/.test(name));
    await client.join('${server.address}');
    process.exitCode = snapshot() === before && idle.length === 0 ? 42 : 1;`;
  const cwd = scratch({ 'app.mjs': app, 'fruit.csv': fruitCsv(30, 1) });
  expect(await covey([], { main: 'app.mjs', cwd })).toMatchObject({ status: 42, stdout: '', stderr: '' });
});

test("the edge example learns from readings as they arrive, with the server's and the simulator's APIs beside it", async () => {
  const [{ serve: serveJob }, { simulate }] = await Promise.all([
    import('../../dist/server/index.js'),
    import('../../dist/simulations/index.js'),
  ]);
  const { parse } = await import('yaml');
  const cwd = scratch({ 'fruit.csv': fruitCsv(60, 1) });
  const job = parse(readFileSync(packagePath('examples', 'edge.yaml'), 'utf8'));
  const server = await serveJob(job, {
    out: join(cwd, 'run'),
    listen: '127.0.0.1:0',
    backend: 'cpu',
    inviteOnly: true,
  });
  onTestFinished(() => server.close());
  const invitation = await server.invite({ uses: 2 });
  const apps = ['pump-1', 'pump-2'].map(
    (name) => start([invitation, name], { main: packagePath('examples', 'edge-app.mjs'), cwd }).exited,
  );
  for (const { status, stdout } of await Promise.all(apps)) {
    expect(status).toBe(0);
    expect(stdout).toContain('the machine is worn');
  }
  expect((await server.finished).metrics.accuracy).toBeGreaterThan(0.9);

  const out = join(cwd, 'trial');
  const rounds = [];
  const onEvent = ({ event, round }) => event === 'round' && rounds.push(round);
  const result = await simulate(
    { ...job, rounds: 2, data: { path: join(cwd, 'fruit.csv') } },
    { out, backend: 'cpu', workers: 1, onEvent },
  );
  expect(rounds).toEqual([1, 2]);
  expect(result.rounds).toBe(2);
  expect(readdirSync(out)).toEqual(expect.arrayContaining(['model.safetensors', 'metrics.jsonl', 'report.html']));
});

test('a client that has no data, and is in no round, fetches the latest model and predicts with it', async () => {
  const schedule = { intervalSeconds: 3600 };
  const server = await serve({ rounds: 'forever', model: 'linear', train, clients: { count: 1 }, schedule });
  const device = clientOf({});
  await expect(device.fetchModel(server.address)).rejects.toThrow('no shared model for this client yet');
  server.client('a');
  await server.sees({ event: 'round' });
  expect(await device.fetchModel(server.address)).toEqual({ round: 1 });
  await server.close();
  expect(await labelsOf(device, [apple, lime])).toEqual(['apple', 'lime']);
  await expect(device.fetchModel(server.address)).rejects.toMatchObject({
    name: 'CoveyError',
    message: expect.stringContaining('No connection'),
  });
});

test('examples that an app adds are new data, count in full, and the operator hears of those that do not fit', async () => {
  const job = { rounds: 2, model: 'linear', clients: { count: 1 }, schedule: { newDataOnly: true } };
  const server = await serve(job, { heartbeatMs: 500 });
  const device = clientOf({ data: fruit(20, 1, { kinds: ['apple', 'lime'] }) });
  const joined = device.join(server.address, { name: 'device' });
  await server.sees({ event: 'waiting', round: 2 });
  device.add(fruit(60, 2));
  await joined;
  expect(server.matching({ event: 'warning' })).toMatchObject([
    { message: expect.stringContaining('device says: some of its rows') },
  ]);
  expect(server.run.reports.getDeclaredData('device').rows).toBeGreaterThan(20);
});
