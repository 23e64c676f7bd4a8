import { describe, expect, test } from 'vitest';
import { withApiCounts } from '../../bench/decode/api-counts.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { hasWebGpu } from '../support/engines.js';
import { fixture, pretrained, withLoaded } from '../support/language.js';
import { expectClose } from '../support/tensors.js';

const random = new SeededRandom('decoding');
const llama = await pretrained(fixture('llama-lora'));

test('a callback sees every token, and can end one answer early', () =>
  withLoaded('cpu', llama, async (loaded) => {
    const sampling = { count: 2, maxTokens: 5, random };
    const [whole] = await loaded.sample([[5, 6]], sampling);
    const seen = [[], []];
    const onToken = (token, { answer }) => {
      seen[answer].push(token);
      return answer === 1 && seen[1].length === 2 ? 'stop' : undefined;
    };
    const [stopped] = await loaded.sample([[5, 6]], { ...sampling, onToken });
    expect(seen).toEqual([whole[0].answer, whole[1].answer.slice(0, 2)]);
    expect(stopped.map(({ answer }) => answer)).toEqual(seen);
    expect(stopped[1].finished).toBe(true);
  }));

test('rows that do not exist cannot be selected, and a row cannot go without a variate', () =>
  withLoaded('cpu', llama, async ({ decoding }) => {
    await decoding.reset(2, 4);
    await expect(decoding.select([0, 2])).rejects.toThrow('Cannot take the rows [0,2] of 2');
    await expect(decoding.draw([[5], [6]], [[0.5], []])).rejects.toThrow('at least one uniform');
  }));

describe.runIf(hasWebGpu)('on WebGPU', () => {
  test('the same seed draws the tokens that the CPU draws', async () => {
    const sample = async (backend) =>
      (
        await withLoaded(backend, llama, (loaded) =>
          loaded.sample([[5, 6, 7], [8]], { count: 2, maxTokens: 4, temperature: 0.8, random }),
        )
      ).flat();
    const expected = await sample('cpu');
    const actual = await sample('webgpu');
    expect(actual.map(({ answer }) => answer)).toEqual(expected.map(({ answer }) => answer));
    expect(actual.map(({ entropy }) => entropy)).toEqual(expected.map(({ entropy }) => expect.closeTo(entropy, 3)));
  });

  test('the cache keeps its contents when more rows make it grow', async () => {
    const search = (backend) =>
      withLoaded(backend, llama, async ({ decoding }) => {
        await decoding.reset(1, 5);
        await decoding.feed([[5, 6, 7]]);
        await decoding.select([0, 0, 0]);
        await decoding.feed([[8], [9], [10]]);
        await decoding.select([2, 0, 1, 2]);
        return decoding.feed([[11], [12], [13], [14]]);
      });
    expectClose(await search('webgpu'), await search('cpu'), 1e-4);
  });

  test('a token after a branch copies only its draws, makes no bind group, and waits once', () =>
    withLoaded('webgpu', llama, async ({ decoding }) => {
      const drawForFourRows = () =>
        decoding.draw(
          range(4).map((row) => [5 + row]),
          range(4).map(() => [0.5]),
        );
      await decoding.reset(4, 5);
      await drawForFourRows();
      const counts = await withApiCounts((await import('webgpu')).globals, async (totals) => {
        await decoding.select([1, 1, 3, 0]);
        await drawForFourRows();
        return totals;
      });
      expect(counts).toMatchObject({ bufferCopies: 1, readbackBytes: 4 * 12, bindGroups: 0, waits: 1 });
    }));
});
