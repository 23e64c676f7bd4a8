import * as z from 'zod';
import type { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import type { Texts } from './texts.js';

const OPERATIONS: Record<string, (x: number, y: number) => number> = {
  '+': (x, y) => x + y,
  '-': (x, y) => Math.abs(x - y),
  '*': (x, y) => x * y,
  '>': Math.max,
  '<': Math.min,
};

const share = z.number().min(0).max(1).default(0);

export const chainsSchema = z.strictObject({
  name: z.literal('chains'),
  /** Each chain uses one of these throughout. */
  operators: z
    .string()
    .regex(/^[-+*<>]+$/, 'use some of + - * < >.')
    .default('+-*'),
  /** The share of training rows whose every step has a random result. */
  noisy: share,
  /** The share of training rows that are longer than any test row. */
  hard: share,
  rows: z.int().min(1).max(1e6).default(300),
});

const USUAL_STEPS = [2, 3, 4];
const HARD_STEPS = 6;
const PROMPT_WIDTH = 9;
const TEST_ROWS = 200;

/** A generated reasoning task: sums modulo 10, with each step written out. `3+9+4....?` has the answer `3+9=2,2+4=6`. A difference has no sign. */
export function generateChains(
  { operators, noisy, hard, rows }: z.output<typeof chainsSchema>,
  random: SeededRandom,
): { train: Texts; test: Texts } {
  const draw = (count: number, stream: SeededRandom, flawed: boolean): Texts => {
    const labels = range(count).map(() => operators[stream.below(operators.length)]);
    const records = labels.map((operator, row) => {
      const kind = flawed ? stream.uniform() : 1;
      const length = kind >= noisy && kind < noisy + hard ? HARD_STEPS : USUAL_STEPS[stream.below(USUAL_STEPS.length)];
      const [first, ...rest] = range(length + 1).map(() => stream.below(10));
      let value = first;
      const steps = rest.map((operand) => {
        const before = value;
        value = kind < noisy ? stream.below(10) : OPERATIONS[operator](before, operand) % 10;
        return `${before}${operator}${operand}=${value}`;
      });
      const prompt = `${[first, ...rest].join(operator).padEnd(PROMPT_WIDTH, '.')}?`;
      return { where: `the chains, record ${row + 1}`, prompt, answer: steps.join(), reference: steps.join() };
    });
    return { kind: 'language', source: 'the chains', records, labels };
  };
  return { train: draw(rows, random.fork('train'), true), test: draw(TEST_ROWS, random.fork('test'), false) };
}
