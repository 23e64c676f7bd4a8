import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { jobSchema } from '../../federation/job.js';
import { getWeightsAsset } from '../../models/language/checkpoint.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { packIntoBatches } from '../../models/language/packing.js';
import { buildTokenizerFiles, Tokenizer } from '../../models/language/tokenizer.js';
import { Trainer } from '../../models/language/trainer.js';
import { projection, withLora } from '../../models/language/transformer-layers.js';
import { Pass } from '../../models/nn/layer.js';
import { range, total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { scale } from '../../shared/tensor/weights.js';
import { backendOf, engineOf, fastBackends, hasWebGpu } from '../support/engines.js';
import { expectLikeTransformers, fixture, pretrained, withLoaded } from '../support/language.js';
import { expectClose } from '../support/tensors.js';

const random = new SeededRandom('language');
const llama = await pretrained(fixture('llama-lora'));
const fromScratch = (model) => buildLanguageModel(jobSchema.parse({ model }).model);

describe.each(fastBackends)('on %s', (backend) => {
  // test/gpu/models.test.ts has GPT-2 on WebGPU.
  const families = backend === 'cpu' ? ['gpt2', 'llama'] : ['llama'];
  test.each(families)('%s with an adapter has the logits, gradients and greedy text of PEFT', async (name) => {
    const folder = fixture(`${name}-lora`);
    await withLoaded(backend, await pretrained(folder), (loaded) => expectLikeTransformers(loaded, folder));
  });

  test('scoring gives the log-probabilities that sampling drew from, in shared rows and alone', () =>
    withLoaded(backend, llama, async (loaded) => {
      const prompts = [[5, 6, 7, 8, 9], [10], range(90).map((i) => 2 + i)];
      const groups = await loaded.sample(prompts, { count: 6, maxTokens: 9, random });
      expect(groups[2].every(({ answer }) => answer.length <= 6)).toBe(true);
      const rollouts = groups.flatMap((group, i) => group.map((sample) => ({ ...sample, prompt: prompts[i] })));
      expect(new Set(rollouts.map(({ answer }) => String(answer))).size).toBeGreaterThan(12);
      const together = await loaded.score(rollouts);
      for (const [i, rollout] of rollouts.entries()) {
        for (const { logProbs } of [together[i], ...(i % 6 ? [] : await loaded.score([rollout]))])
          expect(logProbs).toEqual(rollout.logProbs.map((value) => expect.closeTo(value, 4.7)));
      }
    }));

  test('rows of the cache can be copied, reordered and dropped, and a vector can stand for a token', () =>
    withLoaded(backend, llama, async ({ decoding, model }) => {
      const fresh = async (rows) => decoding.reset(rows.length, 8).then(() => decoding.feed(rows));
      const expected = await fresh([
        [7, 8, 9, 20],
        [3, 4, 21, 22],
        [7, 8, 9, 23, 24],
      ]);

      const { manifest, assets } = model.checkpoint;
      const table = decodeSafetensors(await assets.read(getWeightsAsset(manifest))).tensors[
        'model.embed_tokens.weight'
      ];
      const vector = rowViews(table)[23];
      await fresh([[3, 4], [5], [7, 8, 9]]);
      await decoding.select([2, 0, 2]);
      expectClose(await decoding.feed([[20], [21, 22], [vector, 24]]), expected, 1e-5);
      await expect(decoding.feed([range(4), [1], [1]])).rejects.toThrow('only 8 slots');
    }));
});

test('the reference back end agrees with PEFT too', async () => {
  const folder = fixture('gpt2-lora');
  await withLoaded('reference', await pretrained(folder), (loaded) =>
    expectLikeTransformers(loaded, folder, { greedyTokens: 2 }),
  );
});

test('samples follow the distribution, whatever else is in the batch', () =>
  withLoaded('cpu', llama, async (loaded) => {
    const [many] = await loaded.sample([[5, 6]], { count: 4000, maxTokens: 1, random });
    const [{ logProbs, answer }] = many.toSorted((a, b) => b.logProbs[0] - a.logProbs[0]);
    const probability = Math.exp(logProbs[0]);
    const frequency = many.filter((each) => each.answer[0] === answer[0]).length / 4000;
    expect(Math.abs(frequency - probability)).toBeLessThan(4 * Math.sqrt(probability / 4000));
    expect(-total(many.map((each) => each.logProbs[0])) / 4000).toBeCloseTo(many[0].entropy, 0.7);

    const answers = async (prompts) =>
      (await loaded.sample(prompts, { count: 3, maxTokens: 6, random }))[0].map((each) => each.answer);
    expect(await answers([[5, 6], range(20)])).toEqual(await answers([[5, 6]]));
  }));

const likelihood = ({ logProbs }) => ({ loss: logProbs.sum().neg() });

test('an update that takes several passes is the update that one pass makes', async () => {
  const model = fromScratch({ name: 'llama', layers: 1, width: 16, heads: 2, keyValueHeads: 1 });
  const examples = range(600).map((i) => ({ prompt: [i % 3], answer: [7 + (i % 3), 9], columns: {} }));
  expect([...packIntoBatches(examples, model.decoder.architecture)].length).toBeGreaterThan(1);
  const after = (some, lr) =>
    withLoaded('cpu', model, async (loaded) => {
      const trainer = await Trainer.create(loaded, {
        optimizer: { name: 'sgd', lr, momentum: 0 },
        computeLoss: likelihood,
      });
      for (const _ of range(2)) await trainer.update(some);
      return loaded.weights();
    });
  expectClose(await after(examples, 1e-4), await after(examples.slice(0, 3), 0.02), 1e-5);
});

test("LoRA's dropout scales or drops each of the adapter's inputs, and only while training", async () => {
  const layer = withLora(projection(64, 64, {}), 64, 1, 0.25);
  const identity = float32(
    range(64 * 64).map((i) => Number(i % 65 === 0)),
    [64, 64],
  );
  const { training, inference } = await (await engineOf('cpu')).scope(async (compute) => {
    const workspace = await compute.load(mapValues(layer.tensors, () => identity));
    return workspace.step({}, (_, trace) => {
      const x = trace.constant(3).broadcastTo([50, 64]);
      return {
        training: layer.forward(x, new Pass(trace, trace.constant(7, 'int32'))),
        inference: layer.forward(x, new Pass(trace)),
      };
    })({});
  });
  expect(new Set(inference.data)).toEqual(new Set([3 + 3]));
  expect(new Set(training.data)).toEqual(new Set([3, 3 + 4]));
  expect(training.data.filter((value) => value === 3).length / (50 * 64)).toBeCloseTo(0.25, 1);
});

test('frozen weights get no gradient work, and are not among what trains', async () => {
  const backend = await backendOf('cpu');
  const graphs = [];
  const { compile } = backend;
  backend.compile = (program, graph) => compile(program, graphs[graphs.push(graph) - 1]);
  await withLoaded('cpu', llama, async (loaded) => {
    // `objective` is the released name of `computeLoss`.
    const trainer = await Trainer.create(loaded, { optimizer: { name: 'adam' }, objective: likelihood });
    await trainer.update([{ prompt: [5], answer: [6], columns: {} }]);
  }).finally(() => Object.assign(backend, { compile }));
  const weightGradients = graphs[0].nodes.filter(({ op, shape }) => op.transposeA && shape.length === 2);
  expect(weightGradients).toHaveLength(Object.keys(llama.tensors).length);
  expect(Object.keys(llama.tensors).every((name) => name.includes('lora_'))).toBe(true);
});

test.runIf(hasWebGpu)('WebGPU holds one copy of frozen weights, however many steps and tasks read them', async () => {
  const { counters } = await backendOf('webgpu');
  const start = await llama.start(random);
  const live = (factor) =>
    withLoaded('webgpu', llama, (loaded) => loaded.score([{ prompt: [5], answer: [6] }]), scale(start, factor)).then(
      () => counters.liveBuffers,
    );
  // The buffer pool takes two tasks to shed what earlier tests needed.
  await live(1);
  await live(1);
  expect(await live(1)).toBe(await live(2));
});

test('packing keeps every answer in order, and shares every common prefix', () => {
  const tokens = fc.array(fc.nat(2), { minLength: 1, maxLength: 5 });
  fc.assert(
    fc.property(fc.array(tokens, { minLength: 1, maxLength: 12 }), (answers) => {
      const prompt = [9, 8, 7, 6];
      const [{ packed }] = packIntoBatches(
        answers.map((answer) => ({ prompt, answer })),
        llama.decoder.architecture,
      );
      const { tokens: row, ends, scored, at, positions } = mapValues(packed, ({ data }) => Array.from(data));
      const seenFrom = (place) => row.filter((_, j) => j <= place && ends[j] > place);
      const prefixes = answers.flatMap((answer, i) =>
        answer.map((_, t) => {
          const place = scored[at[i * packed.at.shape[1] + t]];
          expect(seenFrom(place)).toEqual([...prompt, ...answer.slice(0, t)]);
          expect(positions[place]).toEqual(3 + t);
          return String(answer.slice(0, t));
        }),
      );
      expect(row).toHaveLength(3 + new Set(prefixes).size);
    }),
    { seed: 1 },
  );
});

describe('a tokenizer for a model from scratch', () => {
  const tokenizerOf = (options) => new Tokenizer(buildTokenizerFiles({ merges: [], ...options }));

  test('spells any text in bytes', () => {
    const bytes = tokenizerOf({ merges: [[' ', 'a']] });
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme' }), (text) => void expect(bytes.decode(bytes.encode(text))).toBe(text)),
      { seed: 1 },
    );
    expect(bytes.encode('é a')).toEqual([0xc3, 0xa9, 256]);
  });

  test('numbers an alphabet in its order, merges pairs, and refuses other characters', () => {
    const letters = tokenizerOf({ alphabet: 'cba ', merges: [['a', 'b']] });
    expect(letters.encode('cab a')).toEqual([0, 4, 3, 2]);
    expect(letters.end).toBe(5);
    expect(letters.spell('cad')).toBeUndefined();
    expect(() => letters.encode('cad')).toThrow("not in the model's alphabet");
    expect(() => tokenizerOf({ alphabet: 'ab', merges: [['a', 'c']] })).toThrow('not a token yet');
  });
});
