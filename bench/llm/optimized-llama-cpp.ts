// llama.cpp with kernels for this machine's processor. The conda-forge build that makes our GGUF files uses no AVX, and decodes
// several times slower, so it would flatter Covey. node-llama-cpp ships a build for each processor.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CoveyError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { cachePath } from '../../shared/node/asset-folder.js';

const VERSION = '3.22.3';

async function loadPackage() {
  const folder = cachePath(`node-llama-cpp-${VERSION}`);
  const entry = join(folder, 'node_modules', 'node-llama-cpp', 'dist', 'index.js');
  if (!existsSync(entry)) {
    process.stderr.write(`Installing node-llama-cpp ${VERSION} into ${folder}\n`);
    mkdirSync(folder, { recursive: true });
    // Its optional dependencies are the builds for every GPU, so the one for the CPU is named in their place.
    const packages = ['node-llama-cpp', `@node-llama-cpp/linux-${process.arch}`].map((name) => `${name}@${VERSION}`);
    const flags = ['--prefix', '.', '--omit=optional', '--ignore-scripts', '--no-audit', '--no-fund'];
    if (spawnSync('npm', ['install', ...flags, ...packages], { cwd: folder, stdio: ['ignore', 2, 2] }).status !== 0)
      throw new CoveyError('failed', 'node-llama-cpp could not be installed. This needs Linux, and access to npm.');
  }
  return import(pathToFileURL(entry).href);
}

export async function openLlamaCpp(gguf: string, threads: number) {
  const { getLlama } = await loadPackage();
  const llama = await getLlama({
    gpu: false,
    build: 'never',
    skipDownload: true,
    maxThreads: threads,
    logLevel: 'error',
  });
  const model = await llama.loadModel({ modelPath: gguf });
  return {
    name: `llama.cpp ${llama.llamaCppRelease.release}`,
    /** Continues all prompts in one batch with their likeliest tokens. Gives the mean time of a step after the first, in ms. */
    async timeDecoding(prompts: readonly number[][], steps: number): Promise<number> {
      const context = await model.createContext({ sequences: prompts.length, contextSize: 256, threads });
      const answers = prompts.map((prompt) =>
        context.getSequence().evaluate(prompt, { temperature: 0, yieldEogToken: true }),
      );
      const step = () => Promise.all(answers.map((answer) => answer.next()));
      await step();
      const started = performance.now();
      for (const _ of range(steps)) await step();
      const ms = (performance.now() - started) / steps;
      await context.dispose();
      return ms;
    },
    close: (): Promise<void> => llama.dispose(),
  };
}
