import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parseInvitation } from '../../federation/invitation.js';
import { startRelay } from '../../relay/index.js';
import { packagePath } from '../../shared/node/files.js';
import { covey } from '../support/cli.js';
import { recorder, serve } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { ensureClientPython, run } from '../support/python.js';

const python = ensureClientPython();

/** A folder in which Covey seems to be installed. */
function createProject() {
  const cwd = scratch();
  const bin = join(cwd, 'node_modules', '.bin');
  mkdirSync(bin, { recursive: true });
  const script = `#!/bin/sh\nexec "${process.execPath}" "${packagePath('dist', 'cli', 'main.js')}" "$@" --backend cpu\n`;
  writeFileSync(join(bin, 'covey'), script, { mode: 0o755 });
  return cwd;
}

test('the GRU example learns, and commands that need to know its model say so', async () => {
  const cwd = createProject();
  const example = (name) => packagePath('examples', 'python', name);
  const { stdout } = await run(python, [example('gru.py')], { cwd, env: { OMP_NUM_THREADS: '1' } });
  expect(Number(/round 8: .* accuracy (\S+)/.exec(stdout)[1])).toBeGreaterThan(0.85);

  const [, out] = /The model is in (.*)\./.exec(stdout);
  for (const [args, message] of [
    [['export', out], 'load_state_dict'],
    [['predict', out, '--data', 'rows.csv', '--backend', 'cpu'], 'load_state_dict'],
    [['simulate', example('job.yaml')], 'covey_client.simulate(job, sites=...)'],
  ]) {
    const { status, stderr } = await covey(args, { cwd });
    expect(stderr).toContain(message);
    expect(status).toBe(2);
  }
});

const NOTEBOOK = `
import json
from functools import partial
import numpy as np
from covey_client import CoveyError, Trained, join, simulate

metrics = simulate({"rounds": 2, "clients": {"count": np.int64(2)}}, flags=["--workers", "1"])
print(json.dumps([metrics, metrics.history]))
try:
    simulate({"rouns": 2})
except CoveyError as error:
    print(error)
site = lambda train: partial(join, weights={"w": np.zeros(1)}, train=train)
try:
    simulate({"model": "external"}, sites=[site(lambda task: Trained(task.weights, 1)), site(lambda task: 1 / 0)])
except ZeroDivisionError:
    print("raised")`;

test("simulate returns a job's metrics, and raises the command's error or a site's", async () => {
  const lines = (await run(python, ['-c', NOTEBOOK], { cwd: createProject() })).stdout.trim().split('\n');
  const [metrics, history] = JSON.parse(lines[0]);
  expect(metrics.accuracy).toBeGreaterThan(0.8);
  expect(history.map(({ round }) => round)).toEqual([1, 2]);
  expect(history[1].accuracy).toBe(metrics.accuracy);
  expect(lines[1]).toContain('rouns: unknown key');
  expect(lines[2]).toBe('raised');
});

/** Three Flower clients on threads. Client N adds N to the weight, over N rows. With "crash", the process ends at the first evaluation. */
const SITES = `
import os, sys, threading
import numpy as np
from covey_client import join_flower

class Client:
    def __init__(self, number): self.number = number
    def get_parameters(self, config): return [np.full(1, float(sys.argv[2]))]
    def fit(self, parameters, config): return [parameters[0] + self.number], self.number, {}
    def evaluate(self, parameters, config):
        if "crash" in sys.argv: os._exit(0)
        return 1.0, self.number, {"f1": self.number}

for n in (1, 2, 3):
    threading.Thread(target=join_flower, args=(sys.argv[1], Client(n)), kwargs={"state": f"s{n}", "name": f"s{n}"}).start()`;

test("a restart after round 1's secure sum keeps the starting weights that the sum belongs to", async () => {
  const model = { name: 'external', metrics: ['f1'] };
  const job = { rounds: 2, model, clients: { count: 3 }, privacy: { secureAggregation: true } };
  const cwd = scratch();
  const first = await serve(job);
  await run(python, ['-c', SITES, first.address, '10', 'crash'], { cwd });
  await first.close();
  expect(first.matching({ event: 'round' })).toEqual([]);

  const second = await serve(job, { out: first.out });
  const [finished] = await Promise.all([second.finished, run(python, ['-c', SITES, second.address, '500'], { cwd })]);
  expect(finished.model[0].data[0]).toBeCloseTo(10 + 2 * (14 / 6), 5);
  expect(finished.last.metrics).toEqual({ loss: 1, f1: 14 / 6 });
});

test("a relay passes on the starting weights and the metrics, and adds up its sites' changes", async () => {
  const server = await serve({ rounds: 2, model: 'external', clients: { count: 3 } });
  const log = recorder();
  const invitation = parseInvitation(server.address);
  const relay = await startRelay({
    invitation,
    out: join(scratch(), 'relay'),
    listen: '127.0.0.1:0',
    onEvent: log.onEvent,
  });
  relay.stopped.catch(() => {});
  onTestFinished(() => relay.close().catch(() => {}));
  const sites = run(python, ['-c', SITES, relay.address, '10'], { cwd: scratch() });
  const [{ model, last }] = await Promise.all([server.finished, sites]);
  expect(model[0].data[0]).toBeCloseTo(10 + 2 * (14 / 6), 5);
  expect(last.metrics).toEqual({ loss: 1, f1: 14 / 6 });
  expect(log.matching({ event: 'forwarding' })).toEqual([]);
});
