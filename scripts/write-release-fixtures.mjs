// Writes the fixtures of test/compatibility with a built release, and beside them the results that the release gave.
//   node scripts/write-release-fixtures.mjs PATH_TO_A_BUILT_RELEASE
// It uses only that release's command and public entries, and replaces test/fixtures/release-<its version>/.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

if (process.argv.length !== 3) {
  console.error('Usage: node scripts/write-release-fixtures.mjs PATH_TO_A_BUILT_RELEASE');
  process.exit(2);
}

const release = resolve(process.argv[2]);
const { version } = JSON.parse(readFileSync(join(release, 'package.json'), 'utf8'));
const destination = fileURLToPath(new URL(`../test/fixtures/release-${version}`, import.meta.url));
const command = join(release, 'dist', 'cli', 'main.js');
const workspace = mkdtempSync(join(tmpdir(), 'covey-fixtures-'));
const staging = join(workspace, 'fixtures');
process.env.XDG_CACHE_HOME = join(workspace, 'cache');
process.env.HF_HUB_OFFLINE = '1';

const importEntry = (path) => import(pathToFileURL(join(release, 'dist', path)).href);
const { createClient } = await importEntry('client/node/index.js');
const { serve, serveQueue } = await importEntry('server/index.js');
const { simulate } = await importEntry('simulations/index.js');

const ROUNDS = 4;
const STOP_AFTER_ROUND = 2;
const CPU = { backend: 'cpu' };
const SERVER = { ...CPU, listen: '127.0.0.1:0' };
const SIMULATION = { ...CPU, workers: 1, out: 'run' };

// Data

/** Three kinds of fruit, with a numeric, a categorical and a sometimes missing column. `kinds` skews a site's labels. */
function fruitCsv(rows, offset, kinds = ['apple', 'lime', 'plum']) {
  const centers = { apple: [180, 4], lime: [60, 50], plum: [70, 8] };
  const lines = Array.from({ length: rows }, (_, row) => {
    const fruit = kinds[row % kinds.length];
    const grams = centers[fruit][0] + 20 * Math.sin(offset + row);
    const acid = centers[fruit][1] + 3 * Math.cos(offset + 2 * row);
    return [grams.toFixed(1), row % 11 === 5 ? '' : acid.toFixed(1), row % 2 ? 'hill' : 'valley', fruit].join();
  });
  return `grams,acid,farm,fruit\n${lines.join('\n')}\n`;
}

/** Any answer with an "x" in it is right, so that an untrained model is rewarded often. */
const riddles = Array.from({ length: 16 }, (_, i) => ({
  prompt: `${i.toString(2).replaceAll('0', 'x').replaceAll('1', 'y')}?`,
  answer: 'xy',
  reference: '.*x.*',
}));

const toJsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

const FRUIT = { 'fruit.csv': fruitCsv(60, 0) };
const RIDDLES = { 'riddles.jsonl': toJsonLines(riddles) };
const SITE_DATA = {
  'north.csv': fruitCsv(40, 100, ['apple', 'apple', 'lime', 'apple', 'plum']),
  'south.csv': fruitCsv(40, 200, ['plum', 'plum', 'lime', 'plum', 'apple']),
};
const NEW_FRUIT = [
  { grams: 175, acid: 5, farm: 'hill' },
  { grams: 62, acid: 47, farm: 'valley' },
  { grams: 90, acid: null, farm: 'coast' },
];

// Jobs

const classifierJob = {
  rounds: ROUNDS,
  model: { name: 'mlp', hidden: [4] },
  clients: { count: 2, quorum: 2 },
  train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.1, momentum: 0 } },
};
const fruitJob = { ...classifierJob, data: { path: 'fruit.csv' } };
const tinyGpt = { name: 'gpt', layers: 1, width: 8, heads: 2, context: 16, tokenizer: { alphabet: 'xy?' } };
const languageJob = {
  rounds: ROUNDS,
  model: tinyGpt,
  data: { path: 'riddles.jsonl' },
  clients: { count: 2, quorum: 2 },
  train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.05 } },
};
const rolloutJob = { ...languageJob, verifier: 'pattern', sampling: { maxTokens: 4 } };
const FACTS = {
  'facts.jsonl': toJsonLines(
    Array.from({ length: 60 }, (_, i) => ({
      subject: `port${i % 5}`,
      relation: i % 2 ? 'ships' : 'pays',
      object: `port${(i + 1 + (i % 2)) % 5}`,
      time: Math.floor(i / 5),
    })),
  ),
};
const rankerJob = {
  rounds: ROUNDS,
  method: 't-mkr',
  model: { width: 4 },
  data: { path: 'facts.jsonl' },
  clients: { count: 2, quorum: 2 },
  train: { optimizer: { name: 'sgd', lr: 0.05 } },
};

// Running the release

function writeJson(path, value) {
  writeFileSync(path, `${JSON.stringify(value, null, 2)}\n`);
}

/** Makes a fixture's folder the working directory, so that every path that the release is given is relative. */
function beginFixture(name, files) {
  console.log(name);
  const folder = join(staging, name);
  mkdirSync(folder, { recursive: true });
  process.chdir(folder);
  for (const [file, content] of Object.entries(files)) {
    if (typeof content === 'string') writeFileSync(file, content);
    else writeJson(file, content);
  }
}

/** Runs `work` in a copy of the current fixture, which stays as it is. `work` is given the fixture's own folder. */
async function inCopy(work) {
  const fixture = process.cwd();
  const copy = mkdtempSync(join(workspace, 'copy-'));
  cpSync(fixture, copy, { recursive: true });
  process.chdir(copy);
  await work(fixture);
  process.chdir(fixture);
}

async function runCommand(...args) {
  const { stdout } = await promisify(execFile)(process.execPath, [command, ...args, '--json']);
  return stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

const runningSites = new Set();

function startSite(invitation, name, ...flags) {
  const args = ['client', invitation, '--name', name, '--data', `${name}.csv`, '--state', name, '--backend', 'cpu'];
  const child = spawn(process.execPath, [command, ...args, ...flags], { stdio: 'ignore' });
  runningSites.add(child);
  const exited = once(child, 'exit').then(() => runningSites.delete(child));
  return {
    exited,
    kill() {
      child.kill('SIGKILL');
      return exited;
    },
  };
}

/** Calls `run` with the options that stop it midway, and waits for that. */
async function stopMidway(run) {
  const stop = new AbortController();
  const onEvent = ({ event, round }) => {
    if (event === 'round' && round === STOP_AFTER_ROUND) stop.abort();
  };
  try {
    await run({ signal: stop.signal, onEvent });
  } catch (error) {
    if (stop.signal.aborted) return;
    throw error;
  }
  throw new Error('The run finished before it could be stopped.');
}

async function serveToSites(job, siteFlags, options = {}) {
  const server = await serve(job, { ...SERVER, out: 'run', ...options });
  const sites = ['north', 'south'].map((name) => startSite(server.address, name, ...siteFlags));
  try {
    return await server.finished;
  } finally {
    await Promise.all(sites.map((site) => site.kill()));
    await server.close();
  }
}

// Fixtures

async function writeStoppedRun(name, job, files, run) {
  beginFixture(name, { ...files, 'job.json': job });
  await stopMidway(run);
  await inCopy(async (fixture) => {
    const { metrics, modelPath } = await run();
    writeJson(join(fixture, 'expected.json'), { metrics });
    // The noise of differential privacy is secret, so those weights never repeat.
    if (!job.privacy?.dp) cpSync(modelPath, join(fixture, 'expected.safetensors'));
  });
}

const writeStoppedSimulation = (name, job, files) =>
  writeStoppedRun(name, job, files, (options) => simulate(job, { ...SIMULATION, ...options }));

const writeStoppedDeployment = (name, job, files = {}, siteFlags = []) =>
  writeStoppedRun(name, job, { ...SITE_DATA, ...files }, (options) => serveToSites(job, siteFlags, options));

async function writeQueue() {
  const job = { ...classifierJob, rounds: 2, clients: { count: 1 } };
  beginFixture('queue', { 'north.csv': SITE_DATA['north.csv'] });
  const options = { ...SERVER, out: 'server', inviteOnly: true };
  const server = await serveQueue(options);
  // It has expired by the time a test runs, as a user's would have: an enrolled site gets in by its key.
  const invitation = await server.invite({ name: 'north', validSeconds: 30 });
  writeFileSync('invitation.txt', `${invitation}\n`);
  const site = startSite(invitation, 'north', '--once');
  await server.run('finished-job', job);
  await site.exited;
  const jobFile = join(workspace, 'waiting.json');
  writeJson(jobFile, { ...job, method: 'scaffold', rounds: 3 });
  await runCommand('submit', jobFile, '--server', 'server', '--name', 'waiting-job');
  await server.close();

  await inCopy(async (fixture) => {
    const restarted = await serveQueue(options);
    await startSite(invitation.replace(server.address, restarted.address), 'north', '--once').exited;
    await restarted.close();
    cpSync('server/jobs/waiting-job/model.safetensors', join(fixture, 'expected.safetensors'));
  });
}

/** Trains `job`, keeps only the model's `files` under `model/`, and records what `covey predict` says with `flags`. */
async function writeModel(name, { job, data, inputs = {}, files, flags, prepare, adjust }) {
  beginFixture(name, inputs);
  prepare?.();
  await inCopy(async (fixture) => {
    for (const [file, content] of Object.entries(data)) writeFileSync(file, content);
    await simulate(job, SIMULATION);
    for (const file of readdirSync('run').filter((each) => files.test(each)))
      cpSync(join('run', file), join(fixture, 'model', file));
  });
  adjust?.();
  await inCopy(async (fixture) => {
    const predictions = await runCommand('predict', 'model', ...flags, '--backend', 'cpu');
    writeJson(join(fixture, 'expected.json'), { flags, predictions });
  });
}

async function writeModels() {
  const oneFile = /^model\.safetensors$/;
  const table = { data: FRUIT, files: oneFile, flags: ['--data', 'new.jsonl'] };
  await writeModel('model-classifier', {
    ...table,
    job: { ...fruitJob, model: { name: 'mlp', hidden: [4], batchNorm: true } },
    inputs: { 'new.jsonl': toJsonLines(NEW_FRUIT) },
  });
  await writeModel('model-regression', {
    ...table,
    job: { ...fruitJob, data: { path: 'fruit.csv', label: 'grams', task: 'regression' } },
    inputs: {
      'new.jsonl': toJsonLines([
        { acid: 5, farm: 'hill', fruit: 'apple' },
        { acid: 47, farm: 'valley', fruit: 'lime' },
      ]),
    },
  });
  await writeModel('model-ranker', {
    job: rankerJob,
    data: {},
    inputs: FACTS,
    files: oneFile,
    flags: ['--query', '{ subject: port1, relation: ships }', '--context', 'facts.jsonl', '--top', '3'],
  });

  // Sampled answers to several prompts depend on the weights far more than one greedy answer does.
  const language = {
    data: RIDDLES,
    inputs: { 'prompts.jsonl': toJsonLines(riddles.map(({ prompt }) => ({ prompt }))) },
    files: /^(model\.|adapter_|config\.|generation_config\.|tokenizer|chat_template)/,
    flags: ['--data', 'prompts.jsonl', '--max-tokens', '6', '--temperature', '1'],
  };
  await writeModel('model-hugging-face', { ...language, job: languageJob });
  await writeModel('model-peft-adapter', {
    ...language,
    prepare: () => cpSync(join(staging, 'model-hugging-face', 'model'), 'base', { recursive: true }),
    // The release names the base model by its absolute path, which a user who moves the folder has to edit too.
    adjust() {
      const config = JSON.parse(readFileSync('model/adapter_config.json', 'utf8'));
      writeJson('model/adapter_config.json', { ...config, base_model_name_or_path: './base' });
    },
    job: {
      ...languageJob,
      model: { name: './base', lora: { rank: 2 } },
      train: { steps: 10, batchSize: 8, optimizer: { name: 'adam', lr: 0.05 } },
    },
  });
}

async function writeSdkState() {
  beginFixture('model-sdk', {});
  await inCopy(async (fixture) => {
    writeFileSync('fruit.csv', FRUIT['fruit.csv']);
    const server = await serve({ ...classifierJob, clients: { count: 1 } }, { ...SERVER, out: 'run' });
    const client = createClient({ ...CPU, state: 'state', data: 'fruit.csv' });
    await client.join(server.address);
    await server.finished;
    const predictions = await client.predict(NEW_FRUIT);
    await client.close();
    cpSync('state', join(fixture, 'state'), { recursive: true });
    writeJson(join(fixture, 'expected.json'), { examples: NEW_FRUIT, predictions });
  });
}

/** Drops the reports, which are large and never read back, and refuses any file that names a path of this machine. */
function cleanAndCheck() {
  const localPaths = [workspace, release, dirname(destination), `${homedir()}/`];
  for (const name of readdirSync(staging, { recursive: true })) {
    const path = join(staging, name);
    if (basename(name) === 'report.html') rmSync(path);
    else if (statSync(path).isFile()) {
      const found = localPaths.find((localPath) => readFileSync(path).includes(localPath));
      if (found) throw new Error(`${name} names the local path ${found}.`);
    }
  }
}

const README = `# What release ${version} stored

\`scripts/write-release-fixtures.mjs\` wrote these folders with that release, and the tests in \`test/compatibility\` open them.
Each \`expected.*\` file holds the release's own result. If a test fails, fix the code: users have files like these.

The keys, tokens and certificates here were made for the fixtures, and protect nothing.
`;

try {
  await writeStoppedDeployment('server-fedavg', classifierJob);
  await writeStoppedDeployment('server-scaffold', { ...classifierJob, method: 'scaffold' });
  await writeStoppedDeployment(
    'server-dp',
    { ...classifierJob, server: { data: 'fruit.csv' }, privacy: { dp: { epsilon: 6, delta: 1e-5, clipNorm: 0.5 } } },
    { ...FRUIT, 'policy.json': { budget: { epsilon: 10 } } },
    ['--policy', 'policy.json'],
  );
  await writeStoppedSimulation('simulation-scaffold', { ...fruitJob, method: 'scaffold' }, FRUIT);
  await writeStoppedSimulation(
    'simulation-fedavg-explore',
    { ...fruitJob, method: { name: 'fedavg', explore: { clients: 2 } }, clients: { count: 4 } },
    FRUIT,
  );
  await writeStoppedSimulation(
    'simulation-rollout-scheduler',
    { ...rolloutJob, method: { name: 'rollout-scheduler', prompts: 2, haDw: true, explore: true } },
    RIDDLES,
  );
  await writeStoppedSimulation('simulation-t-mkr', rankerJob, FACTS);
  await writeQueue();
  await writeModels();
  await writeSdkState();
  cleanAndCheck();

  writeFileSync(join(staging, 'README.md'), README);
  writeFileSync(join(staging, '.gitignore'), '# Clients keep their private state under runs/.\n!runs/\n');
  writeFileSync(
    join(staging, '.gitattributes'),
    '# A run stores the digests of its inputs, so line ends must not change.\n* -text\n',
  );
  rmSync(destination, { recursive: true, force: true });
  cpSync(staging, destination, { recursive: true });
} finally {
  for (const child of runningSites) child.kill('SIGKILL');
  process.chdir(tmpdir());
  rmSync(workspace, { recursive: true, force: true });
}
