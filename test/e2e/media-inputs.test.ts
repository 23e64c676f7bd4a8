// Images, interaction logs and documents, from `covey init` to `covey predict`, with real clients.
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { encode } from 'fast-png';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { covey, simulated, start } from '../support/cli.js';
import { filesUnder, scratch } from '../support/files.js';

const SITES = ['north', 'south'];
const CPU = ['--backend', 'cpu'];

async function succeed(cwd, ...args) {
  const result = await covey(args, { cwd });
  expect(result.status, result.stderr).toBe(0);
  return result;
}

/** Passes connections on to the server, and keeps all that the clients send. */
async function startRecorder(address) {
  const sent = [];
  const [host, port] = address.split(':');
  const recorder = createServer((socket) => {
    const chunks = [];
    sent.push(chunks);
    const upstream = connect(Number(port), host).on('error', () => socket.destroy());
    socket.on('data', (chunk) => chunks.push(chunk)).on('error', () => upstream.destroy());
    socket.pipe(upstream).pipe(socket);
  });
  await new Promise((resolve) => recorder.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void recorder.close());
  return { address: `127.0.0.1:${recorder.address().port}`, read: () => Buffer.concat(sent.flat()).toString('latin1') };
}

/** Runs job.yaml as it is. The server has none of the sites' data. `exposed` is all that it was sent and has stored. */
async function deploy(cwd, dataPaths) {
  const serverFiles = filesUnder(cwd).filter((name) => name.startsWith('job'));
  const home = scratch(Object.fromEntries(serverFiles.map((name) => [name, readFileSync(join(cwd, name))])));
  const server = start(['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', ...CPU], { cwd: home });
  const recorder = await startRecorder((await server.sees(/Listening on (\S+)\. /))[1]);
  const sites = await Promise.all(
    SITES.map((site, i) => {
      const flags = ['--data', dataPaths[i], '--name', `site-${site}`, '--state', `state-${site}`, ...CPU];
      return succeed(cwd, 'client', recorder.address, ...flags);
    }),
  );
  const { status, stderr } = await server.exited;
  expect(status, stderr).toBe(0);
  const traffic = recorder.read();
  // This shows that the traffic can be searched: it is neither encrypted nor compressed.
  expect(traffic).toContain('site-north');
  const stored = filesUnder(home).map((name) => readFileSync(join(home, name), 'latin1'));
  return { sites, model: join(home, 'run'), exposed: [traffic, stderr, ...stored].join('\n') };
}

test('12-bit images beside a labels file', async () => {
  const random = new SeededRandom('scans');
  const scan = (kind) => {
    const data = Uint16Array.from(range(64), (pixel) => random.below(1500) + (pixel >> 5 === kind ? 2500 : 0));
    return encode({ width: 8, height: 8, channels: 1, depth: 16, data });
  };
  const files = SITES.flatMap((site) => [
    ...range(60).map((i) => [`${site}/scans/secret-${i}.png`, scan(i % 2)]),
    [`${site}/scans/secret.dcm`, 'DICM'],
    [
      `${site}/list.csv`,
      ['file,age,side', ...range(60).map((i) => `secret-${i}.png,50,${['up', 'down'][i % 2]}`)].join('\n'),
    ],
  ]);
  const cwd = scratch(Object.fromEntries(files));
  await succeed(cwd, 'init', 'north');
  expect(readFileSync(join(cwd, 'job.yaml'), 'utf8')).toContain('imageBits: 12');

  const { sites, model, exposed } = await deploy(cwd, SITES);
  expect(sites[1].stderr).toContain('Skipped 1 file in south');
  expect(exposed).not.toContain('secret-');
  const { events, stderr } = await succeed(cwd, 'predict', model, '--data', 'south', '--json', ...CPU);
  expect(events.map(({ label }) => label)).toEqual(range(60).map((i) => ['up', 'down'][i % 2]));
  expect(stderr).toContain('Skipped 1 file in south');
});

test("images in Parquet, in a simulation that counts the folder's other files", async () => {
  const parquet = readFileSync(packagePath('test', 'fixtures', 'images', 'hugging-face.parquet'));
  const cwd = scratch({ 'pets/pets.parquet': parquet, 'pets/extra.bmp': 'BM' });
  await succeed(cwd, 'init', 'pets');
  const { stderr } = await simulated(cwd, 'job.yaml', '--out', 'run');
  expect(stderr).toContain('Skipped 1 file in pets: extra.bmp.');
  const { stdout } = await succeed(cwd, 'predict', 'run', '--data', 'pets/pets.parquet', ...CPU);
  expect(stdout).toMatch(/"pets\/pets.parquet, row 3",(cat|dog),/);
});

test("an interaction log, whose users' ids stay at their site", async () => {
  // A user clicks only tea, or only books.
  const log = (site) =>
    range(12).flatMap((user) =>
      range(5).map((time) => `secret-${site}-${user},${['tea', 'book'][user % 2]}${(user + time) % 7},${time}`),
    );
  const header = 'user,item,timestamp';
  const cwd = scratch({
    'north.csv': [header, ...log('north')].join('\n'),
    'south.csv': [header, ...log('south'), 'secret-south-0,secret-item,-1'].join('\n'),
  });
  await succeed(cwd, 'init', 'north.csv', '--set', 'rounds=2');

  const { sites, model, exposed } = await deploy(cwd, ['north.csv', 'south.csv']);
  expect(sites[1].stderr).toContain('Left out 1 click of south.csv, on items that the catalogue lacks: secret-item.');
  expect(exposed).not.toContain('secret-');
  const { events } = await succeed(cwd, 'predict', model, '--data', 'south.csv', '--top', '1', '--json', ...CPU);
  const kinds = Object.fromEntries(events.map(({ user, items }) => [user, items[0].id.slice(0, -1)]));
  expect(kinds).toEqual(
    Object.fromEntries(range(12).map((user) => [`secret-south-${user}`, ['tea', 'book'][user % 2]])),
  );
});

test('a folder of documents, whose text stays at its site', async () => {
  const minutes = range(60).map((day) => `The board met on day ${day} to talk of secret-plans.`);
  const files = SITES.flatMap((site) => [
    ...range(9).map((i) => [
      `${site}/secret-${i}.md`,
      `This secret-note is on topic${i}. We know much of topic${i} here.`,
    ]),
    [`${site}/long.txt`, [...minutes, 'A zebra escaped from its paddock.'].join(' ')],
  ]);
  const cwd = scratch(Object.fromEntries(files));
  await succeed(cwd, 'init', 'north', '--set', 'rounds=2', '--set', 'model.encoder=hashed');

  const { model, exposed } = await deploy(cwd, SITES);
  expect(exposed).not.toMatch(/secret-|zebra/);
  const flags = ['--prompt', 'Which zebra escaped from a paddock?', '--context', 'south', '--top', '1', ...CPU];
  const { stdout } = await succeed(cwd, 'predict', model, ...flags);
  expect(stdout).toMatch(/^query,rank,id,score,passage\n1,1,long\.txt#\d,.*A zebra escaped/);
});
