import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FLOWER_OFFLINE_ENV } from '../../bench/flower.js';
import { ensureBaselinePython } from '../../bench/python.js';
import { packagePath } from '../../shared/node/files.js';
import { start } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';
import { NO_PROXY_SETTINGS } from '../support/proxy.js';
import { ensureClientPython, run } from '../support/python.js';

const FLOWER_VERSION = '1.42.0';
const ADDRESS = '127.0.0.1:8080';
const example = (name) => packagePath('examples', 'flower', name);

const COMPARE = `
import json
import numpy as np
from safetensors.numpy import load_file
flower, covey = np.load("flower-model.npz"), load_file("run/model.safetensors")
assert len(flower.files) == len(covey)
print(json.dumps([float(np.abs(flower[f"arr_{name}"] - values).max()) for name, values in covey.items()]))`;

const WAIT_FOR_SERVER = `
import socket, time
while socket.socket().connect_ex(("127.0.0.1", 8080)): time.sleep(0.1)`;

// Installing Flower takes too long for CI, where python/tests/test_flower.py has a stand-in for its NumPyClient.
test.skipIf(process.env.CI || !hasNamespaces)(
  `one NumPyClient gives the same model and metrics under Flower ${FLOWER_VERSION} and under Covey`,
  async () => {
    ensureClientPython();
    const python = ensureBaselinePython('flwr', FLOWER_VERSION);
    const { inside } = await host();
    const cwd = scratch();
    const env = { ...NO_PROXY_SETTINGS, ...FLOWER_OFFLINE_ENV, FLWR_HOME: cwd, OMP_NUM_THREADS: '1' };
    const runPython = (...args) => run(inside[0], [...inside.slice(1), python, ...args], { cwd, env });
    const runClients = (script) => Promise.all(['1', '2', '3'].map((id) => runPython(example(script), ADDRESS, id)));

    await Promise.all([
      runPython(example('with_flower.py'), ADDRESS),
      runPython('-c', WAIT_FOR_SERVER).then(() => runClients('with_flower.py')),
    ]);
    const flags = ['--out', 'run', '--listen', ADDRESS, '--backend', 'cpu', '--json'];
    const server = start(['server', example('job.yaml'), ...flags], { cwd, inside });
    const [{ done }] = await Promise.all([server.exited, runClients('with_covey.py')]);

    const differences = JSON.parse((await runPython('-c', COMPARE)).stdout);
    console.log(`The largest difference in ${differences.length} tensors is ${Math.max(...differences)}.`);
    expect(Math.max(...differences)).toBeLessThan(1e-5);
    const expected = JSON.parse(readFileSync(join(cwd, 'flower-metrics.json'), 'utf8'));
    expect(Object.keys(done.metrics).sort()).toEqual(['accuracy', 'loss', 'train_loss']);
    for (const [name, value] of Object.entries(done.metrics)) expect(value, name).toBeCloseTo(expected[name], 5);
    expect(done.metrics.accuracy).toBeGreaterThan(0.7);
  },
);
