import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { Engine } from '../../kernels/engine.js';
import { openThreadBackend } from '../../kernels/node/backend-thread.js';
import { packagePath } from '../../shared/node/files.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { covey } from '../support/cli.js';
import { fastBackends } from '../support/engines.js';
import { scratch } from '../support/files.js';

const open = pathToFileURL(packagePath('dist', 'kernels', 'node', 'open-engine.js'));

/** Queues heavy steps, and then does `ending` while the compute thread is at them. */
const program = (backend, ending) => `
  import { openEngine } from '${open}';
  const engine = await openEngine({ backend: '${backend}' });
  await engine.scope(async (compute) => {
    const workspace = await compute.load({ w: { dtype: 'float32', shape: [512, 512], data: new Float32Array(512 * 512) } });
    const step = workspace.step({}, (_, trace) => trace.assign('w', trace.variable('w').matmul(trace.variable('w'))));
    for (let i = 0; i < 6; i++) await step({});
    ${ending}
  });
  await engine.close();`;

const runProgram = (source, env) => covey([], { main: join(scratch({ 'program.mjs': source }), 'program.mjs'), env });

test.each(fastBackends)('a process can exit in the middle of a step on %s', async (backend) => {
  expect(await runProgram(program(backend, 'process.exit(7);'))).toMatchObject({ status: 7, signal: null });
});

test("ONNX Runtime's telemetry is off", async () => {
  const HOME = scratch();
  // The library is silent of itself when CI is set.
  const env = { HOME, CI: undefined, XDG_CACHE_HOME: undefined, ORT_DISABLE_TELEMETRY: undefined };
  expect((await runProgram(program('cpu', ''), env)).status).toBe(0);
  expect(existsSync(join(HOME, '.cache', 'Microsoft'))).toBe(false);
});

test('the failure of a step that was not waited for reaches its own task, and no other', async () => {
  const engine = new Engine(await openThreadBackend('cpu'));
  const add = (x) =>
    engine.scope(async (compute) => {
      const workspace = await compute.load({ w: float32([1]) });
      await workspace.step({ x: float32([0]) }, (inputs, trace) =>
        trace.assign('w', trace.variable('w').add(inputs.x)),
      )({ x });
      return workspace.read();
    });
  const [bad, good] = await Promise.allSettled([add(float32([1, 2])), add(float32([2]))]);
  await engine.close();
  expect(bad.reason.message).toContain('Input "x" must be');
  expect(good.value).toEqual({ w: float32([3]) });
});
