// Plugins in another project, which has only the packed release.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { packagePath } from '../../shared/node/files.js';
import { fruitCsv, scratch } from '../support/files.js';
import { GUIDE_EXAMPLES } from '../support/guide.js';
import { getInstalledApp, run, tryRun } from '../support/installed-package.js';
import { riddles, riddleTraining, tinyModel } from '../support/riddles.js';
import { STRICT_COMPILER_OPTIONS } from '../support/strict-project.js';

const app = getInstalledApp();
const covey = join(app, 'node_modules', '.bin', 'covey');

const data = scratch({ 'fruit.csv': fruitCsv(200, 1), 'riddles.jsonl': toJsonLines(riddles('x', 24)) });
const fruitJob = { data: { path: join(data, 'fruit.csv') }, train: { optimizer: { name: 'sgd', lr: 0.05 } } };
const riddleJob = {
  model: tinyModel,
  data: { path: join(data, 'riddles.jsonl') },
  verifier: 'pattern',
  sampling: { maxTokens: 5 },
  train: riddleTraining,
};

/** The arguments of a simulation in a new run folder, so that it cannot resume another. */
function buildArguments(job, plugin?: string) {
  const folder = scratch({ 'job.json': JSON.stringify({ rounds: 3, clients: { count: 2 }, ...job }) });
  const flags = ['--out', join(folder, 'run'), '--backend', 'cpu', '--workers', '2', '--json'];
  return ['simulate', join(folder, 'job.json'), ...flags, ...(plugin ? ['--plugin', plugin] : [])];
}

/** Returns the event `done`. */
const simulate = (job, plugin?: string) =>
  JSON.parse(
    run(app, covey, ...buildArguments(job, plugin))
      .stdout.trim()
      .split('\n')
      .at(-1),
  );

/** Copies a built-in's source into the project, with the package's entries in its import lines. Returns the file's name. */
function copyAsPlugin(sourcePath: string): string {
  const copy = readFileSync(packagePath(sourcePath), 'utf8')
    .replace("import * as z from 'zod';", "import { z } from 'covey-fl/methods';")
    .replace("from '../index.js';", "from 'covey-fl/methods';")
    .replace(/from '\.\.\/\.\.\/(models|kernels)\/index\.js';/g, "from 'covey-fl/$1';");
  writeFileSync(join(app, basename(sourcePath)), copy);
  return basename(sourcePath);
}

/** Takes a built-in out of the installed package until the test ends. */
function hideBuiltIn(sourcePath: string): void {
  const path = join(app, 'node_modules', 'covey-fl', 'dist', sourcePath.replace(/\.ts$/, '.js'));
  renameSync(path, `${path}.hidden`);
  onTestFinished(() => renameSync(`${path}.hidden`, path));
}

describe.each([
  ['methods/averaging/scaffold.ts', { ...fruitJob, method: 'scaffold' }],
  ['methods/rl/rloo.ts', { ...riddleJob, method: { name: 'rloo', kl: 0.1, haDw: true } }],
])('a copy of %s, with only its import lines changed', (sourcePath, job) => {
  test('trains the same bits as the built-in', () => {
    const builtIn = simulate(job);
    expect(builtIn.modelSha256).toMatch(/^[\da-f]{64}$/);
    expect(simulate({ ...job, rounds: 2 }).modelSha256).not.toBe(builtIn.modelSha256);

    // With the built-in gone, the job can run only through the copy.
    hideBuiltIn(sourcePath);
    const withoutPlugin = tryRun(app, covey, ...buildArguments(job));
    expect(withoutPlugin.stdout + withoutPlugin.stderr).toContain(basename(sourcePath).replace('.ts', '.js'));
    expect(withoutPlugin.status).not.toBe(0);

    expect(simulate(job, copyAsPlugin(sourcePath)).modelSha256).toBe(builtIn.modelSha256);
  });

  test("passes a strict type check against the package's declarations", () => {
    writeFileSync(
      join(app, 'tsconfig.json'),
      JSON.stringify({ compilerOptions: STRICT_COMPILER_OPTIONS, files: [copyAsPlugin(sourcePath)] }),
    );
    expect(run(app, process.execPath, packagePath('node_modules', 'typescript', 'bin', 'tsc')).stdout).toBe('');
  });
});

describe('the examples of docs/writing-a-method.md, as JavaScript', () => {
  for (const [name, code] of Object.entries(GUIDE_EXAMPLES)) writeFileSync(join(app, `${name}.mjs`), code);

  test('a wrapped built-in trains the same bits, and reports its own metric', () => {
    const wrapped = simulate({ ...fruitJob, method: 'measured-fedprox' }, 'measured-fedprox.mjs');
    expect(wrapped.modelSha256).toBe(simulate({ ...fruitJob, method: 'fedprox' }).modelSha256);
    expect(wrapped.metrics.stepNorm).toBeGreaterThan(0);
  });

  test('an RL extension runs in the workers of a simulation', () => {
    const { metrics } = simulate({ ...riddleJob, method: { name: 'grpo', lengthPenalty: true } }, 'length-penalty.mjs');
    expect(metrics.lengthPenalty).toBeCloseTo((0.1 * metrics.responseTokens) / 5, 6);
  });

  test("a plugin's test passes under plain Node", () => {
    expect(tryRun(app, process.execPath, 'sign-step.test.mjs')).toMatchObject({ status: 0, stderr: '' });
  });
});
