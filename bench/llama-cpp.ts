// llama.cpp, and models in its format. Each is made on first use, in the cache folder.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createHubLocator } from '../models/hub/node/hub.js';
import { CHECKPOINT_FILES } from '../models/language/saving.js';
import { CoveyError } from '../shared/errors.js';
import { cachePath } from '../shared/node/asset-folder.js';
import { baselineScriptPath } from './framework-runs.js';
import { ensureTorchPython, quietEnvironment } from './python.js';

/** The build on conda-forge that the published figures are from. */
export const LLAMA_CPP_BUILD = 9222;

export type GgufType = 'F16' | 'Q8_0' | 'Q4_0';

function run(command: string, args: readonly string[]) {
  const { status, error, stdout, stderr } = spawnSync(command, args, {
    encoding: 'utf8',
    env: quietEnvironment(),
    maxBuffer: 2 ** 26,
  });
  if (status !== 0) throw new CoveyError('failed', `${command} failed: ${error?.message ?? stderr.slice(-2000)}`);
  return { stdout, stderr };
}

/** Returns the folder of llama.cpp's programs. Installing them needs `micromamba`. */
export function ensureLlamaCpp(): string {
  const folder = cachePath('llama.cpp');
  if (!existsSync(join(folder, 'bin', 'llama-quantize'))) {
    process.stderr.write(`Installing llama.cpp into ${folder}\n`);
    const source = ['--override-channels', '--channel', 'conda-forge', `llama.cpp=${LLAMA_CPP_BUILD}=cpu*`];
    run('micromamba', ['create', '--yes', '--quiet', '--prefix', folder, ...source]);
  }
  return join(folder, 'bin');
}

/** Runs one of llama.cpp's programs, such as `llama-perplexity`, and returns what it printed. */
export const runLlamaCpp = (program: string, args: readonly string[]) => run(join(ensureLlamaCpp(), program), args);

async function convertToGguf(hubName: string, out: string): Promise<void> {
  const downloads = `${out}.downloads`;
  const locate = createHubLocator(hubName, downloads);
  const paths: string[] = [];
  for (const file of [CHECKPOINT_FILES.config, CHECKPOINT_FILES.tokenizer, CHECKPOINT_FILES.weights]) {
    const path = await locate(file);
    if (!path) throw new CoveyError('failed', `${hubName} has no ${file}.`);
    paths.push(path);
  }
  run(ensureTorchPython(['gguf']), ['-B', baselineScriptPath('to_gguf.py'), ...paths, out]);
  rmSync(downloads, { recursive: true, force: true });
}

/** Returns the path of a SmolLM2 model as a GGUF file. `llama-quantize` makes the smaller types, with its defaults. */
export async function ensureGguf(hubName: string, type: GgufType): Promise<string> {
  const path = cachePath('gguf', `${hubName.replace('/', '--')}-${type}.gguf`);
  if (existsSync(path)) return path;
  mkdirSync(cachePath('gguf'), { recursive: true });
  const partialPath = `${path}.${process.pid}.partial`;
  if (type === 'F16') await convertToGguf(hubName, partialPath);
  else runLlamaCpp('llama-quantize', [await ensureGguf(hubName, 'F16'), partialPath, type]);
  renameSync(partialPath, path);
  return path;
}
