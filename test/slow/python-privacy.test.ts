// Python sites under each kind of privacy and compression, against the real server. python/tests has the single steps.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderStorage } from '../../client/node/state-folder.js';
import { openSpendingStore } from '../../client/state/storage.js';
import { holdOut } from '../../datasets/rows.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { serve, tableOf } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { ensureClientPython, invite, run } from '../support/python.js';

const python = ensureClientPython();

/** A site with a linear model in NumPy. It lists its columns in another order than the Node clients, and has one more. */
const FRUIT_SITE = `
import os, sys
import numpy as np
from covey_client import CoveyError, Data, Score, Trained, join, scaled

table = np.loadtxt("rows.csv", str, delimiter=",", skiprows=1)
columns, labels = ["noise", "acid", "grams", "age"], table[:, 3]
features = np.column_stack([table[:, 2::-1].astype(float), np.arange(len(table))])

def predict(task):
    inputs = scaled(task.schema, columns, features)
    weight, bias = task.weights.values()
    return inputs, inputs @ weight.T + bias, np.array([task.schema["classes"].index(each) for each in labels])

def train(task):
    inputs, logits, targets = predict(task)
    errors = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True) - np.eye(logits.shape[1])[targets]
    weight, bias = task.weights.values()
    weight -= errors.T @ inputs / len(inputs)
    bias -= errors.mean(axis=0)
    return Trained(task.weights, len(labels), Score.from_logits(logits, targets).loss)

try:
    join(sys.argv[1], data=Data.table(columns, features, labels), train=train, state="state",
         evaluate=lambda task: Score.from_logits(*predict(task)[1:]),
         policy="policy.yaml" if os.path.exists("policy.yaml") else None)
except CoveyError as error:
    print(type(error).__name__, error)`;

const runFruitSite = async (server, name, cwd) =>
  (await run(python, ['-c', FRUIT_SITE, await invite(server, { name })], { cwd })).stdout.trim();

test('Python and Node clients finish one secure run together, with the model and scores of a plain one', async () => {
  const features = ['grams', 'acid', 'noise', 'age'].map((name) => ({
    name,
    type: 'number',
    optional: name === 'age',
  }));
  const data = { label: 'fruit', features };
  const runTogether = async (privacy) => {
    const server = await serve({ rounds: 2, model: 'linear', data, clients: { count: 4, quorum: 4 }, privacy });
    for (const name of ['a', 'c']) {
      const train = tableOf(fruitCsv(60, name), data);
      server.client(name, { data: holdOut({ train }, 0.2, new SeededRandom(name)) });
    }
    const sites = ['b', 'd'].map((name) => runFruitSite(server, name, scratch({ 'rows.csv': fruitCsv(40, name) })));
    expect(await Promise.all(sites)).toEqual(['', '']);
    expect(server.matching({ event: 'round', clients: 4 })).toHaveLength(2);
    return server.finished;
  };
  const plain = await runTogether({});
  const secure = await runTogether({ secureAggregation: true });

  for (const [name, { data }] of Object.entries(plain.model))
    for (const [i, value] of data.entries()) expect(secure.model[name].data[i], name).toBeCloseTo(value, 6);
  expect(secure.last.tables.confusion).toEqual(plain.last.tables.confusion);
  for (const metric of ['trainLoss', 'accuracy', 'loss', 'macroF1', 'brier', 'calibrationError', 'testRows'])
    expect(secure.last.metrics[metric], metric).toBeCloseTo(plain.last.metrics[metric], 5);
  expect(Object.keys(plain.last.clientMetrics)).toHaveLength(4);
  expect(secure.last.clientMetrics).toEqual({});
});

test("a site's ledger has the server's epsilon, and the site declines the job that would pass its budget", async () => {
  const data = {
    label: 'fruit',
    labels: ['apple', 'lime', 'plum'],
    features: [{ name: 'grams', type: 'number', range: [0, 250] }],
  };
  const privacy = { secureAggregation: true, dp: { epsilon: 4, adaptive: true } };
  const job = { rounds: 3, model: 'linear', data, clients: { count: 3, quorum: 3 }, privacy };
  const policy = 'requireSecureAggregation: true\nforbid: [statistics]\nbudget: { epsilon: 4, delta: 1e-4 }';
  const cwd = scratch({ 'rows.csv': fruitCsv(40, 'b'), 'policy.yaml': policy });
  const first = await serve(job);
  for (const name of ['a', 'c']) first.client(name);
  expect(await runFruitSite(first, 'b', cwd)).toBe('');
  const { last } = await first.finished;
  expect(first.matching({ event: 'round', clients: 3 })).toHaveLength(3);
  const ledger = await openSpendingStore(folderStorage(join(cwd, 'state'))).read();
  expect(ledger[first.runId].epsilon).toBeCloseTo(last.metrics.epsilon, 8);

  const second = await serve(job);
  expect(await runFruitSite(second, 'b', cwd)).toMatch(
    /^JobDeclined .* the job can spend epsilon 4, and its budget has/,
  );
  expect(second.matching({ event: 'declined' })).toMatchObject([
    { reason: expect.stringContaining('its policy does not allow it: the job can spend epsilon 4') },
  ]);
});

/** A site whose update is always the same: 1 for its first weight, and 0.3 for its second. */
const STEADY_SITE = `
import sys
import numpy as np
from covey_client import Data, Trained, join

start = {}
def train(task):
    name = next(iter(task.weights))
    start.setdefault(name, task.weights[name].copy())
    task.weights[name][0] += [1, 0.3]
    return Trained(task.weights, rows=2, loss=0)

final = join(sys.argv[1], data=Data.table(["a", "b"], [[0, 1], [1, 0]], ["x", "y"]), train=train, state="state")
print([(final[name] - values)[0].tolist() for name, values in start.items()][0])`;

test.each([
  // Each round sends one value. In round 4 the second has built up to 1.2, which is more than the first.
  [true, [3, 1.2]],
  [false, [4, 0]],
])('under top-k with feedback: %s, four rounds move the weights by %j', async (feedback, expected) => {
  const compression = { name: 'top-k', share: 0.01, feedback };
  const server = await serve({ rounds: 4, model: 'linear', clients: { count: 1 }, compression });
  const { stdout } = await run(python, ['-c', STEADY_SITE, await invite(server)], { cwd: scratch() });
  expect(JSON.parse(stdout)).toEqual(expected.map((value) => expect.closeTo(value, 5)));
});
