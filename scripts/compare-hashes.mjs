// Checks that two builds train the same bits and report the same metrics, on this machine's CPU.
import { execFileSync, fork } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { CASES } from './hashes/cases.mjs';
import { createDataFiles } from './hashes/data.mjs';
import { buildCommit, findCli, PROJECT_ROOT, RELEASE_COMMIT } from './release.mjs';

const USAGE = `Usage: npm run compare-hashes -- [BASE_COMMIT] [OTHER_COMMIT] [--only REGEX] [--check-cases]

  BASE_COMMIT    default: the release
  OTHER_COMMIT   default: the working tree's dist/
  --only REGEX   the cases to run, by name, such as "^fedavg/" or "/ranking"
  --check-cases  test the cases on the base alone: each must repeat, and its last round must change its hash

The results of commits are cached, so a repeat runs only the working tree.`;

const RUNNER = fileURLToPath(new URL('hashes/runner.mjs', import.meta.url));
/** Only catches hangs. */
const CASE_TIMEOUT_MS = 300_000;
/** It trains nothing, and scores a finished run's model by the code that `fedavg` scores with. */
const UNCOMPARED_METHODS = ['evaluate'];
const TIME_METRIC = /([sS]econds|Ms|PerSecond)$/;

/** Runs jobs in one build, in a process that starts with the first job and again after a crash. */
function createRunner(build, dataFolder) {
  // A cache of its own keeps a build from reusing the checkpoints that another build pretrained.
  const env = { ...process.env, XDG_CACHE_HOME: mkdtempSync(join(dataFolder, 'cache-')), ORT_DISABLE_TELEMETRY: '1' };
  // Node parses these at every start, and no case uses TLS.
  delete env.NODE_EXTRA_CA_CERTS;
  let child;
  return {
    run(job) {
      if (!child?.connected) child = fork(RUNNER, [build], { cwd: dataFolder, env });
      return new Promise((resolve) => {
        const finish = (result) => {
          clearTimeout(timer);
          child.off('message', finish);
          child.off('exit', onExit);
          resolve(result);
        };
        const onExit = (status, signal) => finish({ error: `its process crashed or hung (${signal ?? status})` });
        const timer = setTimeout(() => child.kill('SIGKILL'), CASE_TIMEOUT_MS);
        child.on('message', finish);
        child.on('exit', onExit);
        child.send({ job, out: mkdtempSync(join(dataFolder, 'run-')) });
      });
    },
    close: () => child?.kill('SIGKILL'),
  };
}

/** Covers all that a result depends on besides the build: the job, the files that it names, and the machine. */
function computeCacheKey(job, files) {
  const text = JSON.stringify(job);
  const hash = createHash('sha256').update(text).update(readFileSync(RUNNER));
  hash.update(`${process.version} ${process.arch} ${cpus()[0]?.model}`);
  for (const [path, content] of Object.entries(files)) {
    if (text.includes(`"./${path.split('/')[0]}"`)) hash.update(path).update(content);
  }
  return hash.digest('hex');
}

function writeAtomically(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, content);
  renameSync(`${path}.${process.pid}`, path);
}

async function runCached(runner, job, path) {
  if (existsSync(path)) return JSON.parse(readFileSync(path, 'utf8'));
  const result = await runner.run(job);
  if (!result.error) writeAtomically(path, JSON.stringify(result));
  return result;
}

function flatten(value, path) {
  if (value === null || typeof value !== 'object') return [[path, value]];
  return Object.entries(value).flatMap(([key, each]) => flatten(each, `${path}.${key}`));
}

/**
 * A build with no pooled metrics gives the mean over clients under the plain name. That is compared with the same mean,
 * which now has a name of its own.
 */
function findCounterpart(path, before, after) {
  const meanPath = `${path}Mean`;
  return after.has(meanPath) && !before.has(meanPath) ? meanPath : path;
}

/** Returns what differs between two results, or nothing. A metric that only the other has is no difference. */
function findDifference(base, other) {
  if (other.error) return `failed: ${other.error}`;
  const differences = [];
  if (base.modelSha256 !== other.modelSha256) differences.push(`the hash became ${other.modelSha256.slice(0, 12)}`);
  const before = new Map(flatten(base.rounds, 'round'));
  const after = new Map(flatten(other.rounds, 'round'));
  const getAfter = (path) => after.get(findCounterpart(path, before, after));
  const changed = [...before.keys()].filter((path) => !TIME_METRIC.test(path) && before.get(path) !== getAfter(path));
  if (changed.length > 0) {
    const [first] = changed;
    differences.push(`${changed.length} metrics differ, first ${first}: ${before.get(first)} -> ${getAfter(first)}`);
  }
  return differences.join('; ') || undefined;
}

/** Returns why a case is no good as a guard, or nothing. */
async function findWeakness({ job, trains = true }, expected, runner) {
  const difference = findDifference(expected, await runner.run(job));
  if (difference) return `it does not repeat: ${difference}`;
  if (!trains) return undefined;
  const shorter = await runner.run({ ...job, rounds: job.rounds - 1 });
  if (shorter.error) return `failed with one round fewer: ${shorter.error}`;
  return shorter.modelSha256 === expected.modelSha256 ? 'its last round does not change its hash' : undefined;
}

function listMethods(build) {
  const output = execFileSync(process.execPath, [findCli(build), 'methods', '--json'], { encoding: 'utf8' });
  return output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).name);
}

async function main() {
  const { values: flags, positionals } = parseArgs({
    allowPositionals: true,
    options: { only: { type: 'string' }, 'check-cases': { type: 'boolean' }, help: { type: 'boolean' } },
  });
  if (flags.help) return console.log(USAGE);
  if (positionals.length > 2) throw new Error(USAGE);
  const cases = CASES.filter(({ name }) => new RegExp(flags.only ?? '').test(name));
  if (cases.length === 0) throw new Error(`No case matches. The cases: ${CASES.map(({ name }) => name).join(' ')}`);

  const [baseCommit = RELEASE_COMMIT, otherCommit] = positionals;
  const baseBuild = buildCommit(baseCommit);
  const otherBuild = otherCommit ? buildCommit(otherCommit) : PROJECT_ROOT;
  if (!existsSync(findCli(otherBuild))) throw new Error('The working tree is not built. Run "npm run build".');

  const uncovered = listMethods(otherBuild).filter(
    (method) => !UNCOMPARED_METHODS.includes(method) && !CASES.some(({ job }) => job.method.name === method),
  );
  for (const method of uncovered) console.log(`FAIL ${method} has no case in scripts/hashes/cases.mjs`);

  const files = createDataFiles();
  const dataFolder = mkdtempSync(join(tmpdir(), 'covey-hashes-'));
  for (const [path, content] of Object.entries(files)) writeAtomically(join(dataFolder, path), content);
  const base = createRunner(baseBuild, dataFolder);
  const other = createRunner(otherBuild, dataFolder);

  // The release had only the first defaults.
  const withDefaultsOfBase = (job) => (baseCommit === RELEASE_COMMIT ? { ...job, defaults: 1 } : job);

  async function checkCase(testCase) {
    const { job } = testCase;
    const cacheFile = join('hash-results', `${computeCacheKey(job, files)}.json`);
    const expected = await runCached(base, job, join(baseBuild, cacheFile));
    if (expected.error) {
      if (listMethods(baseBuild).includes(job.method.name)) return { problem: `the base failed: ${expected.error}` };
      return { label: 'new method', problem: (await other.run(job)).error };
    }
    const label = expected.modelSha256.slice(0, 12);
    if (flags['check-cases']) return { label, problem: await findWeakness(testCase, expected, base) };
    const actual = otherCommit
      ? await runCached(other, job, join(otherBuild, cacheFile))
      : await other.run(withDefaultsOfBase(job));
    return { label, problem: findDifference(expected, actual) };
  }

  let failures = 0;
  try {
    for (const testCase of cases) {
      const { label = '', problem } = await checkCase(testCase);
      if (problem) failures++;
      console.log(`${problem ? 'FAIL' : 'ok  '} ${testCase.name.padEnd(31)} ${label} ${problem ?? ''}`.trimEnd());
    }
  } finally {
    base.close();
    other.close();
    rmSync(dataFolder, { recursive: true, force: true, maxRetries: 5 });
  }
  console.log(`${cases.length - failures} of ${cases.length} cases pass.`);
  if (failures > 0 || uncovered.length > 0) process.exitCode = 1;
}

try {
  await main();
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
