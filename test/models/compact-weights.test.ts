import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { importLanguageInputs } from '../../domains/language/node/inputs.js';
import { jobSchema } from '../../federation/job.js';
import { getWeightsAsset, listOfferedAssets } from '../../models/language/checkpoint.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { writeMergedModel } from '../../models/language/node/merge.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { encodeLanguageModelFiles } from '../../models/language/saving.js';
import { range, total } from '../../shared/math.js';
import { writeFiles } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { mapValues } from '../../shared/objects.js';
import { dequantize } from '../../shared/tensor/compact.js';
import { quantize } from '../../shared/tensor/quantize.js';
import { decodeSafetensors, encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { scale } from '../../shared/tensor/weights.js';
import { scratch } from '../support/files.js';
import { copyFixtures, fixture, pretrained, saveRandomAdapter, withLoaded } from '../support/language.js';
import { randomTensor } from '../support/tensors.js';

const roundTrip = (values, type) => dequantize(quantize(values, type), type);
const blocksOf = (values) => range(values.length / 32).map((i) => Array.from(values.subarray(32 * i, 32 * (i + 1))));
const squaredError = (a, b) => total(a.map((value, i) => (value - b[i]) ** 2));
const peakOf = (block) => block.reduce((peak, value) => (Math.abs(value) > Math.abs(peak) ? value : peak));

async function logProbsOf(model) {
  const sequence = { prompt: [5], answer: [9, 33, 7, 21, 40] };
  return (await withLoaded('cpu', model, (loaded) => loaded.score([sequence])))[0].logProbs;
}

const closeTo = (values, digits) => values.map((value) => expect.closeTo(value, digits));

describe('the quantiser', () => {
  const values = randomTensor([200 * 32], 'weights').data;

  test("in 4 bits, no block is further off than by llama.cpp's Q4_0 rule, and the whole is closer", () => {
    const ours = blocksOf(roundTrip(values, 'int4'));
    const ratios = blocksOf(values).map((block, i) => {
      const step = peakOf(block) / -8;
      const theirs = block.map((value) => Math.min(7, Math.round(value / step)) * step);
      return squaredError(block, ours[i]) / squaredError(block, theirs);
    });
    expect(Math.max(...ratios)).toBeLessThanOrEqual(1 + 1e-5);
    expect(total(ratios) / ratios.length).toBeLessThan(0.95);
  });

  test('in 8 bits, a value is within a step of where it was', () => {
    const ours = blocksOf(roundTrip(values, 'int8'));
    const steps = blocksOf(values).flatMap((block, i) =>
      block.map((value, j) => Math.abs((128 * (value - ours[i][j])) / peakOf(block))),
    );
    expect(Math.max(...steps)).toBeLessThanOrEqual(1);
    expect(total(steps) / steps.length).toBeLessThan(0.26);
  });

  test.each(['int4', 'int8'])('%s keeps blocks of one value, however small or large', (type) => {
    for (const value of [0, 2 ** -149, -(2 ** -100), 3, 2 ** 127])
      expect(Math.abs(roundTrip(new Float32Array(32).fill(value), type)[31] - value)).toBeLessThan(1e-44);
  });
});

describe('a 16-bit checkpoint', () => {
  test('is stored in 16 bits alone, and has the digest and the scores of its float32 copy', async () => {
    const half = await pretrained(fixture('gpt2'));
    const { manifest, assets } = half.checkpoint;
    expect(await assets.has(manifest.weights)).toBe(false);
    expect(getWeightsAsset(manifest).size).toBeLessThan(0.6 * manifest.weights.size);

    const folder = copyFixtures('gpt2');
    const path = join(folder, 'model.safetensors');
    writeFileSync(path, encodeSafetensors(decodeSafetensors(readFileSync(path)).tensors));
    const whole = await pretrained(folder);
    expect(getWeightsAsset(whole.checkpoint.manifest)).toEqual(manifest.weights);
    expect(await logProbsOf(half)).toEqual(await logProbsOf(whole));
  });

  test('is offered in float32 too, from any offset', async () => {
    const { manifest, assets } = (await pretrained(fixture('llama'))).checkpoint;
    const offered = listOfferedAssets(manifest).find(({ digest }) => digest === manifest.weights.digest);
    const whole = await buffer(assets.stream(offered, 0));
    expect({ digest: sha256Sync(whole), size: whole.length }).toEqual(manifest.weights);
    for (const offset of [5, 9001, 30002, whole.length - 1, whole.length])
      expect(Buffer.compare(await buffer(assets.stream(offered, offset)), whole.subarray(offset))).toBe(0);
  });
});

/** A folder with a random model of this width, whose feed-forward block is 4 (GPT-2) or 3 (Llama) times as wide. */
async function saveRandomModel(name, width) {
  const model = buildLanguageModel({ name, layers: 1, width, heads: 2, context: 16, tokenizer: { merges: [] } });
  const weights = mapValues(model.tensors, ({ shape }, tensor) => randomTensor(shape, tensor));
  const folder = scratch();
  await writeFiles(folder, encodeLanguageModelFiles(model, scale(weights, 0.3), {}));
  return folder;
}

describe('a quantised checkpoint', () => {
  const encodingsOf = async ({ checkpoint: { assets, manifest } }) =>
    mapValues(
      await assets.map(getWeightsAsset(manifest)),
      ({ encoding, shape }) => `${encoding?.name ?? 'plain'} ${shape}`,
    );

  test("has GPT-2's projections in blocks along their inputs, and its tied table in 8 bits", async () => {
    expect(await encodingsOf(await pretrained(await saveRandomModel('gpt', 32), { quantize: 'int4' }))).toMatchObject({
      'transformer.wte.weight': 'int8 257,32',
      'transformer.wpe.weight': 'plain 16,32',
      'transformer.h.0.attn.c_attn.weight': 'int4 96,32',
      'transformer.h.0.attn.c_attn.bias': 'plain 96',
    });
  });

  test('keeps the values of rows that are not whole blocks', async () => {
    const model = await pretrained(fixture('gpt2'), { quantize: 'int8' });
    expect(await encodingsOf(model)).toMatchObject({
      'transformer.wte.weight': 'float16 288,16',
      'transformer.h.0.mlp.c_fc.weight': 'plain 64,16',
      'transformer.h.0.mlp.c_proj.weight': 'int8 16,64',
    });
    expect(await logProbsOf(model)).toEqual(closeTo(await logProbsOf(await pretrained(fixture('gpt2'))), 1));
  });

  test('gives an adapter that opens where only the quantised weights are', async () => {
    const base = await saveRandomModel('llama', 32);
    const model = await pretrained(base, { quantize: 'int4' });
    const folder = await saveRandomAdapter(model);
    const { manifest, assets } = model.checkpoint;
    expect((await pretrained(folder)).checkpoint.manifest.quantized).toBeUndefined();

    rmSync(base, { recursive: true });
    rmSync(assets.filePath(manifest.weights));
    expect((await openLanguageModel(folder)).checkpoint.manifest.quantized).toEqual(manifest.quantized);
  });

  test('is named in a warning if a job continues its adapter over other weights', async () => {
    const from = await saveRandomAdapter(await pretrained(await saveRandomModel('gpt', 32), { quantize: 'int4' }));
    const listNotes = async (quantize) => {
      const job = jobSchema.parse({ model: { name: 'pretrained', from, quantize } });
      return (await importLanguageInputs({ job, definition: {} }, {}, {})).notes;
    };
    expect(await listNotes()).toEqual([expect.stringContaining('set model.quantize: int4')]);
    expect(await listNotes('int4')).toEqual([]);
  });

  test('cannot train every weight', async () => {
    await expect(pretrained(fixture('gpt2'), { quantize: 'int4', lora: false })).rejects.toThrow('cannot train');
  });
});

describe('a merged model', () => {
  test.each([
    ['gpt', undefined],
    ['gpt', 'int4'],
    ['llama', 'int8'],
  ])('of %s over %s weights scores as the adapter does', async (name, quantize) => {
    const lora = { rank: 2, alpha: 6, targets: ['all-linear'] };
    const base = await pretrained(await saveRandomModel(name, 32), { lora, quantize });
    const adapted = await openLanguageModel(await saveRandomAdapter(base));
    const out = join(scratch(), 'merged');
    expect(await writeMergedModel(adapted, out)).toBe(statSync(join(out, 'model.safetensors')).size);
    expect(await logProbsOf(await openLanguageModel(out))).toEqual(closeTo(await logProbsOf(adapted), 4));
  });

  test('replaces an earlier export and nothing else, and needs an adapter', async () => {
    const adapted = await openLanguageModel(fixture('llama-lora'));
    const out = scratch();
    const bytes = await writeMergedModel(adapted, out);
    expect(await writeMergedModel(adapted, out)).toBe(bytes);
    await expect(writeMergedModel(adapted, copyFixtures('gpt2'))).rejects.toThrow('is not an earlier export');
    await expect(writeMergedModel(await openLanguageModel(out), scratch())).rejects.toThrow('no adapter to merge');
  });

  test("does not replace the adapter's own base", async () => {
    const base = scratch();
    await writeMergedModel(await openLanguageModel(fixture('llama-lora')), base);
    const adapted = await openLanguageModel(await saveRandomAdapter(await pretrained(base)));
    await expect(writeMergedModel(adapted, base)).rejects.toThrow("this adapter's base model");
  });
});
