import * as z from 'zod';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { TextRows } from '../text-records.js';

const OPERATIONS: Record<string, (x: number, y: number) => number> = {
  '+': (x, y) => x + y,
  '-': (x, y) => Math.abs(x - y),
  '*': (x, y) => x * y,
  '>': Math.max,
  '<': Math.min,
};

const fractionSchema = z.number().min(0).max(1).default(0);

export const chainsSchema = z.strictObject({
  name: z.literal('chains'),
  /** Each chain uses one of these throughout. */
  operators: z
    .string()
    .regex(/^[-+*<>]+$/, 'use some of + - * < >.')
    .default('+-*'),
  /** The fraction of training rows in which every step has a random result. */
  noisy: fractionSchema,
  /** The fraction of training rows that are longer than any test row. */
  hard: fractionSchema,
  rows: z.int().min(1).max(1e6).default(300),
  /** Whether a training row has only the last step's result as its answer. */
  finalAnswersOnly: z.boolean().optional(),
});

const STEP_COUNTS = [2, 3, 4];
const HARD_STEPS = 6;
const PROMPT_WIDTH = 9;
const TEST_ROWS = 200;

/**
 * A synthetic reasoning task: arithmetic modulo 10, with each step written out. `3+9+4....?` has the answer
 * `3+9=2,2+4=6`. Subtraction gives the absolute difference.
 */
export function generateChains(
  { operators, noisy, hard, rows, finalAnswersOnly }: z.output<typeof chainsSchema>,
  random: SeededRandom,
): { train: TextRows; test: TextRows } {
  const generateSplit = (count: number, splitRandom: SeededRandom, isTraining: boolean): TextRows => {
    const labels = range(count).map(() => operators[splitRandom.below(operators.length)]);
    const records = labels.map((operator, row) => {
      const rowTypeDraw = isTraining ? splitRandom.uniform() : 1;
      const length =
        rowTypeDraw >= noisy && rowTypeDraw < noisy + hard
          ? HARD_STEPS
          : STEP_COUNTS[splitRandom.below(STEP_COUNTS.length)];
      const [first, ...operands] = range(length + 1).map(() => splitRandom.below(10));
      let value = first;
      const steps = operands.map((operand) => {
        const previous = value;
        value = rowTypeDraw < noisy ? splitRandom.below(10) : OPERATIONS[operator](previous, operand) % 10;
        return `${previous}${operator}${operand}=${value}`;
      });
      const prompt = `${[first, ...operands].join(operator).padEnd(PROMPT_WIDTH, '.')}?`;
      const answer = finalAnswersOnly && isTraining ? String(value) : steps.join();
      return { where: `the chains, record ${row + 1}`, prompt, answer, reference: answer };
    });
    return { kind: 'language', source: 'the chains', records, labels };
  };
  return {
    train: generateSplit(rows, random.fork('train'), true),
    test: generateSplit(TEST_ROWS, random.fork('test'), false),
  };
}
