import { spawn } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { CoveyError } from '../shared/errors.js';
import { decodeSafetensors, encodeSafetensors } from '../shared/tensor/safetensors.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { baselineScriptPath } from './framework-runs.js';
import { ensureTorchPython, quietEnvironment } from './python.js';

/** As `startTorchProcess`, in a Python that is installed for the purpose. */
export const startTorchBaseline = (script: string, packages: readonly string[] = []) =>
  startTorchProcess(ensureTorchPython(packages), script);

/** A PyTorch process on one thread, which runs a script's function for each request. */
export async function startTorchProcess(python: string, script: string, args: readonly string[] = []) {
  const child = spawn(python, ['-B', baselineScriptPath(script), ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
    env: quietEnvironment(),
  });
  const responses = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const readResponse = async () => {
    const { done, value } = await responses.next();
    if (done) throw new CoveyError('failed', 'PyTorch stopped before it answered.');
    return JSON.parse(value);
  };
  const name: string = await readResponse();
  const folder = await mkdtemp(join(tmpdir(), 'covey-bench-'));
  const file = join(folder, 'tensors');
  return {
    name,
    async ask(request: object, tensors: Tensors): Promise<{ ms: number; weights: Tensors }> {
      await writeFile(file, encodeSafetensors(tensors));
      child.stdin.write(`${JSON.stringify({ ...request, file })}\n`);
      return { ms: await readResponse(), weights: decodeSafetensors(await readFile(file)).tensors };
    },
    async close() {
      child.stdin.end();
      await rm(folder, { recursive: true });
    },
  };
}
