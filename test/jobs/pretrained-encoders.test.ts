import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { encode as encodePng } from 'fast-png';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { adaptToEncoder } from '../../cli/encoder-job-suggestion.js';
import { suggestJob } from '../../cli/job-suggestion.js';
import { computeOutputs, skipFrozenBackbone } from '../../domains/classification/frozen-features.js';
import { exportMergedEncoder } from '../../domains/classification/node/encoder-export.js';
import { readSavedClassifier } from '../../domains/classification/node/open-classifier.js';
import { exportSavedClassifier, predictFile } from '../../domains/classification/node/saved-model.js';
import { encodeModel } from '../../jobs/build-model-files.js';
import { previewJob } from '../../jobs/node/preview.js';
import { identifyEncoder, resolveWrittenJob } from '../../jobs/node/resolve.js';
import { resolveJob } from '../../jobs/resolve.js';
import { encodeTexts } from '../../models/pretrained/text-inputs.js';
import { mapExamples } from '../../models/training/map-batches.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { runInMemory } from '../../testing/run-in-memory.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { bandImages, scratch } from '../support/files.js';
import { petNotes, writeCheckpoint } from '../support/pretrained.js';
import { csvOf } from '../support/tables.js';

const ort = await import('onnxruntime-node');

const sentence = writeCheckpoint('sentence');
const timm = writeCheckpoint('timm');
const clients = { north: petNotes(30, 1), south: petNotes(20, 2) };
const data = { label: 'kind', types: { note: 'text' } };
const train = { batchSize: 16, optimizer: { name: 'adam', lr: 0.1 } };
const tableOf = (records) => join(scratch({ 'notes.csv': csvOf(records) }), 'notes.csv');
const notes = tableOf(petNotes(40, 3));
const closeTo = (values, digits = 4) => Array.from(values, (value) => expect.closeTo(value, digits));

async function instantiate(job, path = notes) {
  return (await previewJob(await resolveWrittenJob({ data, ...job }), { data: { path } })).instance;
}

describe('a name with a slash', () => {
  test("is an encoder if its config says so, and images are then read as the checkpoint's settings say", async () => {
    const { job } = await resolveWrittenJob({ model: { name: timm, imageSize: 32 } });
    expect(job.model).toEqual({ name: 'encoder', from: timm, imageSize: 32 });
    expect(job.data).toMatchObject({ image: [3, 32, 32], resize: { size: 40, interpolation: 'bicubic' } });
  });

  test.each([
    ["has a decoder's config", scratch({ 'config.json': '{"model_type": "gpt2"}' })],
    ['cannot be looked up', 'some/model'],
  ])('stays a language model if it %s', async (_, model) => {
    expect((await resolveWrittenJob({ model })).job).toEqual((await resolveJob({ model })).job);
  });

  test("that cannot be looked up says so in a classifier's job", async () => {
    await expect(resolveWrittenJob({ model: 'some/model', data: { labels: ['a', 'b'] } })).rejects.toThrow(
      'HF_HUB_OFFLINE is set',
    );
  });
});

test.each([
  ['resnet18', 'such as timm/resnet18.a1_in1k'],
  ['bert-base-uncased', 'such as google-bert/bert-base-uncased'],
  ['lenett', 'Did you mean "lenet"?'],
])('the bare name %s is refused with a hint', (model, hint) => expect(resolveJob({ model })).rejects.toThrow(hint));

test('a long text keeps its closing token, and a short one is padded', () => {
  const tokenize = (text) => [101, ...Array.from(text, Number), 102];
  const { shape, write } = encodeTexts(['12345', '7'], tokenize, 4);
  const ids = new Float32Array(8);
  write(0, ids, 0);
  write(1, ids, 4);
  expect(shape).toEqual([4]);
  expect([...ids]).toEqual([101, 1, 2, 102, 101, 7, 102, -1]);
});

describe('only what trains is in the model that a round sends', () => {
  const attention = 'bert.encoder.layer.0.attention.self';
  test.each([
    ['the head', {}, {}, []],
    [
      'LoRA',
      { lora: { targets: 'query' } },
      {},
      [`${attention}.query.lora_A.weight`, `${attention}.query.lora_B.weight`],
    ],
    [
      'train.freeze',
      {},
      { freeze: ['bert', `!${attention}.key`] },
      [`${attention}.key.weight`, `${attention}.key.bias`],
    ],
  ])('%s', async (_, options, settings, names) => {
    const { model } = await instantiate({ model: { name: sentence, ...options }, train: settings });
    expect(Object.keys(model.tensors)).toEqual([...names, 'classifier.weight', 'classifier.bias']);
  });

  test("everything, which starts from the checkpoint's values", async () => {
    const { model } = await instantiate({ model: { name: sentence, finetune: 'all' } });
    const { tensors } = decodeSafetensors(readFileSync(join(sentence, 'model.safetensors')));
    expect(await model.encoder.startingWeights({ seed: 1 })).toMatchObject(tensors);
  });
});

test.each(fastBackends)(
  'cached features give what the whole network gives, and read each row once, on %s',
  async (backend) => {
    const { model } = await instantiate({ model: sentence });
    const weights = await model.encoder.startingWeights({ seed: 1 });
    const tokens = encodeTexts(['123', '4', '56789', '12'], (text) => Array.from(text, Number), 8);
    const examples = { ...tokens, write: vi.fn(tokens.write), size: 4, labels: new Int32Array(4) };
    const engine = await engineOf(backend);
    const cached = await engine.scope((compute) => computeOutputs(compute, { model, weights }, examples));
    examples.write.mockClear();
    await engine.scope((compute) => computeOutputs(compute, { model, weights }, examples));
    await engine.scope((compute) => skipFrozenBackbone(compute, { model, data: examples }));
    expect(examples.write).not.toHaveBeenCalled();
    const whole = await engine.scope((compute) => mapExamples(compute, weights, examples, model.forward));
    expect([...cached.data]).toEqual(closeTo(whole.data));
  },
);

test('a head learns from clients that agree on a schema first', async () => {
  const { metrics } = await runInMemory(
    { rounds: 3, model: sentence, data, train: { ...train, epochs: 10 } },
    { clients },
  );
  expect(metrics.accuracy).toBeGreaterThan(0.85);
});

test('a head does regression', async () => {
  const priced = mapValues(clients, (rows) =>
    rows.map(({ note, kind }, row) => ({ note, kind: (kind === 'pet' ? 50 : 10) + row / 100 })),
  );
  const job = { rounds: 3, model: sentence, data: { ...data, task: 'regression' }, train: { ...train, epochs: 10 } };
  // The labels' deviation is 20.
  expect((await runInMemory(job, { clients: priced })).metrics.rmse).toBeLessThan(14);
});

test('a head learns several labels for a text', async () => {
  const tagged = mapValues(clients, (rows) =>
    rows.map(({ note, kind }) => ({ note, kind: kind === 'pet' ? 'pet|furry' : 'other' })),
  );
  const job = { rounds: 3, model: sentence, data: { ...data, task: 'multilabel' }, train: { ...train, epochs: 10 } };
  const { model, metrics } = await runInMemory(job, { clients: tagged });
  expect(model['classifier.bias'].shape).toEqual([3]);
  expect(metrics.macroF1).toBeGreaterThan(0.85);
});

test('augmented images go through the frozen backbone again', async () => {
  const { model } = await instantiate({ model: timm, data: {} }, scratch(bandImages(6, 'train')));
  const inputs = { model, data: { size: 0 }, settings: { augment: { flip: true } } };
  expect((await skipFrozenBackbone(undefined, inputs)).model).toBe(model);
});

describe('a saved model', () => {
  /** With an adapter that is far from its start, where it changes nothing. */
  async function saveModel(from) {
    const instance = await instantiate({ model: { name: from, lora: { rank: 2, alpha: 6 } } });
    const random = new SeededRandom('adapter');
    const weights = mapValues(await instance.model.encoder.startingWeights({ seed: 1 }), (tensor) => ({
      ...tensor,
      data: tensor.data.map(() => random.normal()),
    }));
    return scratch({ 'model.safetensors': encodeModel({ weights }, instance) });
  }

  test("predicts as its ONNX export does on a tokenizer's padded output", async () => {
    const folder = await saveModel(sentence);
    const request = { data: tableOf([{ note: 'the cat' }, { note: 'a b c .' }]), probabilities: true };
    const { predictions } = await predictFile(await engineOf('cpu'), folder, request);
    const session = await ort.InferenceSession.create((await exportSavedClassifier(folder)).bytes, {
      intraOpNumThreads: 1,
    });
    const toInput = (values) => new ort.Tensor('int64', BigInt64Array.from(values, BigInt), [2, 6]);
    const { probabilities } = await session.run({
      input_ids: toInput([2, 5, 6, 3, 0, 0, 2, 8, 9, 10, 7, 3]),
      attention_mask: toInput([1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1]),
    });
    expect([...probabilities.data]).toEqual(closeTo(predictions.flatMap((each) => Object.values(each.probabilities))));
  });

  test.each([
    ['timm', timm, 32],
    ['dinov2', writeCheckpoint('dinov2'), 16],
  ])('predicts as its ONNX export does on pixels from 0 to 1, for %s', async (_, name, side) => {
    const random = new SeededRandom('pixels');
    const images = range(4).map((index) =>
      Uint8Array.from(range(3 * side * side), () => random.below(60 * index + 70)),
    );
    const files = images.map((data, index) => [
      `${index < 2 ? 'a' : 'b'}/${index}.png`,
      encodePng({ width: side, height: side, channels: 3, data }),
    ]);
    const photos = scratch(Object.fromEntries(files));
    // With data.image the files are not cropped, so the export can be given their own pixels.
    const instance = await instantiate({ model: { name, imageSize: side }, data: { image: [3, side, side] } }, photos);
    const weights = await instance.model.encoder.startingWeights({ seed: 1 });
    const folder = scratch({ 'model.safetensors': encodeModel({ weights }, instance) });
    const { predictions } = await predictFile(await engineOf('cpu'), folder, { data: photos, probabilities: true });
    const expected = predictions.flatMap((each) => Object.values(each.probabilities));
    expect(Math.abs(expected[0] - expected[6])).toBeGreaterThan(1e-3);

    const session = await ort.InferenceSession.create((await exportSavedClassifier(folder)).bytes, {
      intraOpNumThreads: 1,
    });
    const planes = images.flatMap((data) => range(3).map((channel) => data.filter((_, i) => i % 3 === channel)));
    const pixels = Float32Array.from(planes.flatMap((plane) => Array.from(plane, (value) => value / 255)));
    const { probabilities } = await session.run({ input: new ort.Tensor('float32', pixels, [4, 3, side, side]) });
    expect([...probabilities.data]).toEqual(closeTo(expected));
  });

  test('predicts a row for an empty cell of a file with one column', async () => {
    const path = join(scratch({ 'new.csv': 'note\r\nthe cat\r\n""\r\n\r\nthe cat\r\n\r\n' }), 'new.csv');
    const { predictions } = await predictFile(await engineOf('cpu'), await saveModel(sentence), { data: path });
    expect(predictions).toHaveLength(4);
    expect(predictions[3]).toEqual(predictions[0]);
  });

  test('starts a later job with its head, once it is merged', async () => {
    const folder = await saveModel(sentence);
    const { model } = await instantiate({ model: (await exportMergedEncoder(folder, {})).path });
    const { weights } = await readSavedClassifier(folder);
    expect((await model.encoder.startingWeights({ seed: 2 }))['classifier.weight']).toEqual(
      weights['classifier.weight'],
    );
  });

  test('opens on another machine only with the checkpoint that it was trained on', async () => {
    const folder = await saveModel(sentence);
    vi.stubEnv('XDG_CACHE_HOME', scratch());
    onTestFinished(() => vi.unstubAllEnvs());
    await expect(readSavedClassifier(folder)).rejects.toThrow('the cache lacks it');
    await expect(readSavedClassifier(folder, writeCheckpoint('sentence', 2))).rejects.toThrow('now has other files');
    expect((await readSavedClassifier(folder, sentence)).model.options.finetune).toBe('lora');
  });
});

test.each([
  [
    'another feature',
    { model: sentence },
    tableOf(petNotes(40, 1).map((row, i) => ({ age: i % 7, ...row }))),
    'List that one alone',
  ],
  ['images for a text encoder', { model: sentence, data: {} }, scratch(bandImages(6, 'train')), 'this data is images'],
  ['a table for an image encoder', { model: timm }, notes, 'reads images, and this is table data'],
  ['too many tokens', { model: { name: sentence, maxTokens: 25 } }, notes, 'positions for 24 tokens'],
  [
    'LoRA that would not train',
    { model: { name: sentence, lora: true, finetune: 'all' } },
    notes,
    'Remove one of the two',
  ],
  ['no checkpoint', { model: 'encoder' }, notes, 'model.from: it must name a folder'],
])('a job with %s is refused', async (_, job, path, message) => {
  await expect(instantiate(job, path)).rejects.toThrow(message);
});

test.each([
  ['fedavg', 'head', 0.03],
  ['fedper', 'all', 3e-5],
])("init gives %s's clients an ordinary optimiser", async (method, finetune, lr) => {
  const suggestion = await suggestJob((await resolveJob({ data })).job, notes);
  const { keys } = adaptToEncoder(suggestion, await identifyEncoder(sentence, { mustBeClassifier: true }), { method });
  expect(keys).toMatchObject({ model: { finetune }, train: { optimizer: { lr } } });
});

test('init keeps the longest text column, and names those that it leaves out', async () => {
  const path = tableOf(petNotes(60, 1).map((row, i) => ({ age: i % 7, title: `a b ${row.note[0]} ${i}`, ...row })));
  const { job } = await resolveJob({ data });
  const encoder = await identifyEncoder(sentence, { mustBeClassifier: true });
  const { keys, notes } = adaptToEncoder(await suggestJob(job, path), encoder);
  expect(keys.data.features).toEqual([{ name: 'note', type: 'text' }]);
  expect(notes).toContain('The encoder reads only "note", and leaves out the columns "age", "title".');
  expect((await instantiate(keys, path)).model.options.finetune).toBe('head');
});
