import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { number, records, tensors } from '../../federation/fields.js';
import { decodeReply, encodeReply } from '../../federation/wire.js';
import { CoveyError } from '../../shared/errors.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { decodeSafetensors, encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { allFinite, float32, int32 } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';

const seeded = { seed: 1, numRuns: 200 };

describe('trees', () => {
  const tensor = fc.oneof(
    fc.float32Array({ maxLength: 5 }).map((data) => ({ ...float32(data), role: 'statistic' })),
    fc.int32Array({ maxLength: 5 }).map((data) => int32(data)),
  );
  const key = fc.constantFrom('a', 'b', 'a/b', 'a~1b', '0', '__metadata__', 'é');
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 3 },
      tensor,
      fc.integer(),
      fc.string(),
      fc.array(tie('tree'), { maxLength: 3 }),
      fc.dictionary(key, tie('tree'), { maxKeys: 3, noNullPrototype: true }),
    ),
  }));

  test('come back as they went in, from bytes at any alignment', () => {
    const roundTrip = (value, shift) => {
      const bytes = Buffer.concat([Buffer.alloc(shift), encodeTree(value)]).subarray(shift);
      expect(decodeTree(bytes)).toEqual(value);
    };
    fc.assert(fc.property(tree, fc.nat(3), roundTrip), seeded);
    roundTrip({ __metadata__: float32([1]), a: { b: float32([2]) }, 'a/b': float32([3]) }, 0);
  });

  test('refuse what JSON would silently change', () => {
    expect(() => encodeTree({ a: [Number.NaN] })).toThrow('"a/0" is NaN');
    expect(() => encodeTree({ seen: new Map() })).toThrow('"seen" is not plain data');
  });

  test('of another format are refused by number', () => {
    expect(() => decodeTree(encodeSafetensors({}, { covey: '2', tree: '{}' }))).toThrow('it has format 2');
  });
});

describe('safetensors', () => {
  const good = encodeTree({ a: float32([1, 2, 3, 4], [2, 2]), b: int32([5]) });

  test('cut short anywhere is refused', () => {
    for (const length of range(good.length))
      expect(() => decodeSafetensors(good.subarray(0, length))).toThrow('not valid safetensors');
  });

  test('with any byte changed either decodes or gives our own error', () => {
    const survives = (place, byte) => {
      try {
        decodeTree(good.with(place, byte));
      } catch (error) {
        expect(error).toBeInstanceOf(CoveyError);
      }
    };
    fc.assert(fc.property(fc.nat(good.length - 1), fc.nat(255), survives), { ...seeded, numRuns: 2000 });
  });
});

describe('a reply', () => {
  const fields = { delta: tensors({ w: float32([0, 0]) }), loss: number({ min: 0 }), ids: records(z.array(z.int())) };
  const values = { delta: { w: float32([1, 2]) }, loss: 0.5, ids: [3] };

  test('that fits its schema is passed', () => {
    expect(decodeReply(fields, encodeReply(fields, { values, weight: 2 }))).toEqual({ values, weight: 2 });
  });

  test.each([
    ['an undeclared field', { secret: 'x' }, 'the field "secret" is not expected'],
    ['a private tensor', { delta: { w: { ...float32([1, 2]), role: 'private' } } }, 'tensor "delta/w" is private'],
    ['a number out of range', { loss: -1 }, '"loss" is outside'],
    ['text among ids', { ids: ['a secret'] }, /^"ids\/0" does not fit its schema \(invalid_type\)$/],
  ])('with %s cannot leave the client', (_, change, problem) => {
    expect(() => encodeReply(fields, { values: { ...values, ...change }, weight: 1 })).toThrow(problem);
  });
});

describe('seeded randomness', () => {
  const moments = (values) => {
    const mean = total(values) / values.length;
    return { mean, variance: total(values.map((value) => (value - mean) ** 2)) / values.length };
  };

  test('depends on its key alone', () => {
    const parent = new SeededRandom(1, 'a');
    parent.uint32();
    expect(parent.fork('b').uint32()).toBe(new SeededRandom(1, 'a', 'b').uint32());
    expect(new Set(range(1000).map((round) => new SeededRandom(1, round).uint32())).size).toBe(1000);
  });

  test('has the moments of the normal and the Dirichlet distribution', () => {
    const random = new SeededRandom(1);
    expect(moments(range(20000).map(() => random.normal()))).toEqual({
      mean: expect.closeTo(0, 1),
      variance: expect.closeTo(1, 1),
    });
    for (const alpha of [0.001, 0.5, 5]) {
      const { mean, variance } = moments(range(10000).map(() => random.dirichlet(alpha, 4)[0]));
      expect(mean * 4).toEqual(expect.closeTo(1, 1));
      expect(variance / (3 / 16 / (4 * alpha + 1))).toEqual(expect.closeTo(1, 1));
    }
  });
});

test('a value that is not finite is found at every position, and the largest finite ones pass', () => {
  for (const length of range(10)) {
    const largest = new Float32Array(length).fill(3.4e38);
    expect(allFinite(float32(largest))).toBe(true);
    for (const at of range(length))
      for (const odd of [Number.NaN, Infinity, -Infinity])
        expect(allFinite(float32(largest.with(at, odd)))).toBe(false);
  }
});
