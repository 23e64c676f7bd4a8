import { describe, expect, test, vi } from 'vitest';
import { jobSchema } from '../../federation/job.js';
import { Engine } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { openCpuBackend } from '../../kernels/node/backends.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { estimateMemory, planMemory, requireMemory } from '../../models/language/memory-plan.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { measureLongest, packedInputs, packIntoBatches } from '../../models/language/packing.js';
import { traceScores } from '../../models/language/scoring.js';
import { Trainer } from '../../models/language/trainer.js';
import { Pass, traceVariables } from '../../models/nn/layer.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { fastBackends } from '../support/engines.js';
import { withLoaded } from '../support/language.js';
import { expectClose } from '../support/tensors.js';

const fromScratch = (model) => buildLanguageModel(jobSchema.parse({ model: { name: 'llama', ...model } }).model);
const random = new SeededRandom('memory');
const drawTokens = (count, vocabulary) => range(count).map(() => random.below(vocabulary));

/** Its vocabulary takes two chunks, and the second is short. */
const model = fromScratch({
  layers: 1,
  width: 16,
  heads: 4,
  keyValueHeads: 2,
  context: 512,
  tokenizer: { alphabet: String.fromCodePoint(...range(4500).map((i) => 0x4e00 + i)) },
});
const { vocabulary } = model.decoder.architecture;

describe.each(fastBackends)('on %s', (backend) => {
  test('a pass that saves memory gives the plain scores and gradients', async () => {
    // Two answers share a prompt, so the first row is a tree, and it takes two blocks of queries.
    const prompt = drawTokens(120, vocabulary);
    const sequences = [
      { prompt, answer: drawTokens(12, vocabulary) },
      { prompt, answer: [...drawTokens(9, vocabulary), vocabulary - 1] },
      { prompt: [vocabulary - 2], answer: drawTokens(5, vocabulary) },
    ];
    const [{ packed }] = packIntoBatches(sequences, model.decoder.architecture);
    const run = (backendName, saving) =>
      withLoaded(backendName, model, ({ workspace }) =>
        workspace.step(packedInputs, (batch, trace) => {
          const { logProbs, likeliest } = traceScores(model.decoder, batch, new Pass(trace), saving);
          return { logProbs, likeliest, ...gradients(logProbs.sum(), traceVariables(trace, model.tensors)) };
        })(packed),
      );
    const plain = await run('cpu', 'none');
    expect(Math.max(...plain.likeliest.data)).toBeGreaterThan(4096);
    for (const saving of backend === 'cpu' ? ['blocks', 'recompute'] : ['recompute'])
      expectClose(await run(backend, saving), plain, 1e-4);
  });
});

describe('training under a tight budget', () => {
  const examples = range(4).map(() => ({
    prompt: drawTokens(2, vocabulary),
    answer: drawTokens(200, vocabulary),
    columns: {},
  }));
  const size = { rows: 1, time: 202, scored: 200 };
  const losses = {
    'log-probabilities': ({ logProbs }) => ({ loss: logProbs.sum().neg() }),
    'all logits': ({ logits }) => ({ loss: logits.logSoftmax().square().mean() }),
  };

  async function train(computeLoss, { memoryBytes, threads = 1 } = {}) {
    const engine = new Engine(await openCpuBackend(), { memory: memoryBytes, threads });
    try {
      return await engine.scope(async (compute) => {
        const loaded = await LoadedModel.load(compute, model, await model.start(new SeededRandom(1)));
        const trainer = await Trainer.create(loaded, {
          optimizer: { name: 'sgd', lr: 0.01, momentum: 0 },
          computeLoss,
        });
        await trainer.update(examples.slice(0, computeLoss === losses['all logits'] ? 1 : 4));
        return loaded.weights();
      });
    } finally {
      await engine.close();
    }
  }

  test.each(Object.keys(losses))('gives the plain update with a loss on %s', async (name) => {
    const work = { models: [{ model, trains: true }], readsLogits: name === 'all logits' };
    const memoryBytes = estimateMemory(work, 'recompute', size);
    expect(planMemory(work, size, memoryBytes).saving).toBe('recompute');
    expectClose(await train(losses[name], { memoryBytes }), await train(losses[name]), 1e-5);
  });

  test('is repeatable on several threads, and agrees with one', async () => {
    const memoryBytes = estimateMemory({ models: [{ model, trains: true }] }, 'recompute', size);
    const onThreads = (threads) => train(losses['log-probabilities'], { memoryBytes, threads });
    const first = await onThreads(3);
    expect(await onThreads(3)).toEqual(first);
    expectClose(first, await onThreads(1), 1e-5);
  });

  test('keeps the plain bits if the budget is ample', async () => {
    const computeLoss = losses['log-probabilities'];
    expect(await train(computeLoss, { memoryBytes: 8e9 })).toEqual(await train(computeLoss));
  });

  test('is refused if a record cannot fit', async () => {
    await expect(train(losses['log-probabilities'], { memoryBytes: 1e8 })).rejects.toThrow(
      /Training the model "llama" on 202 tokens needs about \d+ MB of memory, and this process has a budget of 100 MB/,
    );
  });
});

test('sampling under a tight budget takes fewer prompts at a time, and draws the same answers', async () => {
  const prompts = range(4).map(() => drawTokens(20, vocabulary));
  const sample = async (memory) => {
    const engine = new Engine(await openCpuBackend(), { memory });
    try {
      return await engine.scope(async (compute) => {
        const loaded = await LoadedModel.load(compute, model, await model.start(new SeededRandom(1)));
        const reset = vi.spyOn(loaded.decoding, 'reset');
        const samples = await loaded.sample(prompts, { count: 2, maxTokens: 3, random: new SeededRandom(2) });
        return {
          answers: samples.flat().map(({ answer }) => answer),
          batchSizes: reset.mock.calls.map(([promptCount]) => promptCount),
        };
      });
    } finally {
      await engine.close();
    }
  };
  const work = { models: [{ model, trains: false }], readsLogits: true };
  const ample = await sample(8e9);
  const tight = await sample(estimateMemory(work, 'none', { rows: 3, time: 20, scored: 6 }));
  expect(ample.batchSizes).toEqual([4]);
  expect(tight.batchSizes).toEqual([2, 2]);
  expect(tight.answers).toEqual(ample.answers);
  await expect(sample(1e8)).rejects.toThrow('Running the model "llama" on 20 tokens needs about');
});

describe('the plan for a deep model', () => {
  const deep = fromScratch({ layers: 30, width: 576, heads: 9, context: 8192 });
  const plan = (time, memoryBytes, trains = true) =>
    planMemory({ models: [{ model: deep, trains }] }, { rows: 1, time, scored: time }, memoryBytes).saving;

  test('saves nothing on short texts', () => expect(plan(200, 64e9)).toBe('none'));
  test('recomputes long texts, however large the budget', () => expect(plan(2040, 64e9)).toBe('recompute'));
  test('does not recompute without a backward pass', () => expect(plan(2040, 64e9, false)).toBe('blocks'));
  test('saves nothing in a run that has no budget', () => expect(plan(2040, undefined)).toBe('none'));

  test("computes a long chat's turns in one row, so that each token is computed once", () => {
    const chat = drawTokens(1500, 200);
    const turns = range(5).map((i) => ({
      prompt: chat.slice(0, 300 * i + 100),
      answer: chat.slice(300 * i + 100, 300 * i + 300),
    }));
    const memoryPlan = planMemory({ models: [{ model: deep, trains: true }] }, measureLongest(turns), 64e9);
    const batches = [...packIntoBatches(turns, deep.decoder.architecture, 1, memoryPlan)];
    expect(batches.map(({ packed }) => packed.tokens.shape)).toEqual([[1, 1499]]);
  });

  test('names a size that is enough', () => {
    const demand = { tokens: 4000, trains: true };
    let needed = 0;
    try {
      requireMemory(deep, demand, 1e9);
    } catch (error) {
      needed = 1e9 * Number(/--memory ([\d.]+)GB/.exec(error.message)[1]);
    }
    expect(() => requireMemory(deep, demand, needed)).not.toThrow();
    expect(() => requireMemory(deep, demand, needed - 2e7)).toThrow('needs about');
  });
});
