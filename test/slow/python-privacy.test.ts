// Python sites under each kind of privacy and compression, against the real server. python/tests has the single steps.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { folderStorage } from '../../client/node/state-folder.js';
import { openSpendingStore } from '../../client/state/storage.js';
import { holdOut } from '../../datasets/rows.js';
import { total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { serve, tableOf } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { ensureClientPython, invite, run } from '../support/python.js';
import { createVirtualClock } from '../support/virtual-clock.js';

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

/**
 * A recurrent network with an FFT and a branch on its data, which Covey cannot import. The site saves what each round
 * was sent and what it trained. With "drop", it dies once it has dealt its shares, so that the others have masked with it.
 */
const TORCH_SITE = `
import os, sys
import numpy as np
import torch
from covey_client import Evaluated, Trained, join
from covey_client.participant import Participant

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(5, 6, batch_first=True)
        self.norm = torch.nn.BatchNorm1d(6)
        self.head = torch.nn.Linear(6, 2)

    def forward(self, signals):
        spectra = torch.fft.rfft(signals).abs()
        if spectra.max() > 10:
            spectra = spectra.log1p()
        return self.head(self.norm(self.gru(spectra)[0][:, -1]))

invitation, rows, role = sys.argv[1], int(sys.argv[2]), sys.argv[3]
torch.manual_seed(rows)
model = Net()
labels = torch.arange(rows) % 2
signals = torch.randn(rows, 4, 8) + labels[:, None, None]

def load(task, training):
    model.load_state_dict({name: torch.tensor(values) for name, values in task.weights.items()})
    model.train(training)

def train(task):
    load(task, True)
    for _ in range(3):
        model.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(signals), labels)
        loss.backward()
        for parameter in model.parameters():
            parameter.data -= 0.2 * parameter.grad
    np.savez(f"sent-{task.round}", **task.weights)
    np.savez(f"trained-{task.round}", **model.state_dict())
    return Trained(model.state_dict(), rows, loss.item())

def evaluate(task):
    load(task, False)
    correct = int((model(signals).argmax(1) == labels).sum())
    open("correct.txt", "w").write(str(correct))
    return Evaluated(rows, metrics={"accuracy": correct / rows})

if role == "drop":
    answer = Participant.answer
    Participant.answer = lambda self, each, fetch: os._exit(0) if each.stage == "masked" else answer(self, each, fetch)
# What a third round would have been sent.
np.savez("sent-3", **join(invitation, weights=model.state_dict(), train=train, evaluate=evaluate, state="state"))`;

/** For each round, how far its result is from NumPy's weighted mean of the sites in the arguments, and from its start. */
const COMPARE_MEANS = `
import json, sys
import numpy as np
folders, rows = zip(*json.loads(sys.argv[1]))
for round in (1, 2):
    before, after = (np.load(f"{folders[0]}/sent-{each}.npz") for each in (round, round + 1))
    trained = [np.load(f"{folder}/trained-{round}.npz") for folder in folders]
    mean = {name: np.average([each[name] for each in trained], axis=0, weights=rows) for name in after}
    error = max(float(np.abs(after[name] - mean[name]).max()) for name in after)
    change = min(float(np.abs(after[name] - before[name]).max()) for name in after)
    print(json.dumps({"error": error, "change": change}))`;

test("three sites train a PyTorch model in secret while a fourth drops out, and get NumPy's weighted mean", async () => {
  const clock = createVirtualClock();
  const server = await serve(
    {
      rounds: 2,
      model: 'external',
      clients: { count: 4, deadlineSeconds: 1 },
      schedule: { graceSeconds: 0 },
      privacy: { secureAggregation: true },
    },
    { clock },
  );
  const startSite = async (name, rows, role) => {
    const cwd = scratch();
    const args = ['-c', TORCH_SITE, await invite(server, { name }), String(rows), role];
    await run(python, args, { cwd, env: { OMP_NUM_THREADS: '1' } });
    return [cwd, rows];
  };
  const survivors = Promise.all([startSite('a', 10, 'stay'), startSite('b', 24, 'stay'), startSite('c', 50, 'stay')]);
  const [dropout] = await Promise.race([startSite('d', 36, 'drop'), survivors]);
  expect(existsSync(join(dropout, 'trained-1.npz'))).toBe(true);
  while (!server.run.waitNote.includes('Missing: d.')) await Promise.race([setTimeout(20), survivors]);
  clock.advance(1000);

  const sites = await survivors;
  const { last } = await server.finished;
  expect(server.matching({ event: 'round', clients: 3 })).toHaveLength(2);
  const { stdout } = await run(python, ['-c', COMPARE_MEANS, JSON.stringify(sites)]);
  const rounds = stdout.trim().split('\n');
  expect(rounds).toHaveLength(2);
  for (const { error, change } of rounds.map((line) => JSON.parse(line))) {
    expect(error).toBeLessThan(1e-6);
    // Of the tensor that moved least.
    expect(change).toBeGreaterThan(1e-4);
  }
  const correct = sites.map(([folder]) => Number(readFileSync(join(folder, 'correct.txt'), 'utf8')));
  expect(last.metrics.accuracy).toBeCloseTo(total(correct) / (10 + 24 + 50), 6);
});
