import * as z from 'zod';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { TextRows } from '../text-records.js';

const fractionSchema = z.number().min(0).max(1);

export const cipherSchema = z
  .strictObject({
    name: z.literal('cipher'),
    /** The sets that a prompt's two special letters may come from. Its other six come from set 0. */
    sets: z.array(z.int().min(0).max(12)).min(1).default([0, 1, 2]),
    /** The number of letters in each set but set 0. There are 48 such letters in all. */
    setSize: z.literal([4, 8]).default(8),
    /**
     * For each set, the probability that a training answer has the right symbol for a letter. The reference is always
     * right.
     */
    reliability: z.array(fractionSchema).default([]),
    /** How many symbols are right for each letter. Above 1, a reference is a pattern. */
    synonyms: z.int().min(1).max(8).default(1),
    /** Spells each symbol with two characters, so that tokenizers can differ in how they cut an answer. */
    syllables: z.boolean().default(false),
    /**
     * Gives prompts of 4 letters, whose answer comes after redundant reasoning steps. See `generateRedundantReasoning`.
     */
    thinking: z.boolean().default(false),
    /** Gives each record a rejected answer too, in which more symbols are wrong. */
    pairs: z.boolean().default(false),
    /**
     * The fraction of training answers that end in up to 4 "!". In a pair, only the answer that `exclaimer` names does.
     */
    exclaims: fractionSchema.default(0),
    exclaimer: z.enum(['chosen', 'rejected']).default('chosen'),
    rows: z.int().min(1).max(1e6).default(20_000),
  })
  .refine(({ sets, setSize }) => Math.max(...sets) * setSize <= SPECIAL_ALPHABET.length, {
    path: ['sets'],
    error: 'there are only 6 special sets of 8 letters.',
  });

const COMMON_ALPHABET = 'abcdefghijklmnop';
const SPECIAL_ALPHABET = 'qrstuvwxyz012345абвгдежзийклмнопрстуфхцчшщъыьэюя';
const MAX_EXCLAMATIONS = 4;
const PROMPT_LETTERS = 8;
const SPECIAL_LETTERS = 2;
const TEST_ROWS = 256;
const MAX_CORRUPTED_SYMBOLS = 3;

const REASONING = { maxSteps: 8, stopProbability: 0.2, errorProbability: 0.15 };

/**
 * Each step copies the one before, and may corrupt a symbol. Steps are separated by "|". After ">" comes the answer, a
 * copy of the last step.
 */
function generateRedundantReasoning(
  first: readonly string[],
  symbols: readonly string[],
  random: SeededRandom,
): string {
  const steps = [first];
  while (steps.length < REASONING.maxSteps && random.uniform() >= REASONING.stopProbability) {
    const last = steps[steps.length - 1];
    const position = random.below(first.length);
    const [replacement] = random.sample(
      symbols.filter((symbol) => symbol !== last[position]),
      1,
    );
    steps.push(random.uniform() < REASONING.errorProbability ? last.with(position, replacement) : last);
  }
  return `${steps.map((step) => step.join('')).join('|')}>${steps[steps.length - 1].join('')}`;
}

/**
 * A generated task on which a model's skill can be set letter by letter. A fixed table maps 64 letters to 16 symbols. The
 * prompt is 8 letters and "=", and a right answer is their symbols.
 */
export function generateCipher(
  options: z.output<typeof cipherSchema>,
  random: SeededRandom,
): { train: TextRows; test: TextRows } {
  const { sets, setSize, reliability, synonyms, syllables, thinking, pairs, exclaimer, rows } = options;
  const lettersInSet = (set: number) =>
    set === 0 ? COMMON_ALPHABET : SPECIAL_ALPHABET.slice((set - 1) * setSize, set * setSize);
  const symbols = syllables
    ? [...'KLMN'].flatMap((first) => [...'AEIO'].map((second) => first + second))
    : [...'ABCDEFGHIJKLMNOP'];
  /** A letter's right symbols come first. */
  const symbolsByLetter = new Map(
    [...COMMON_ALPHABET, ...SPECIAL_ALPHABET].map((letter) => [
      letter,
      new SeededRandom('cipher', letter).shuffled(symbols),
    ]),
  );

  const generateSplit = (count: number, exclaims: number, splitRandom: SeededRandom): TextRows => {
    const pick = <T>(items: ArrayLike<T>) => items[splitRandom.below(items.length)];
    const labels = range(count).map(() => pick(sets));
    const records = labels.map((specialSet, row) => {
      const letters = splitRandom
        .shuffled(
          range(thinking ? PROMPT_LETTERS / 2 : PROMPT_LETTERS).map((i) => (i < SPECIAL_LETTERS ? specialSet : 0)),
        )
        .map((set) => {
          const letter = pick(lettersInSet(set));
          const order = symbolsByLetter.get(letter) as string[];
          const correct = order.slice(0, synonyms);
          const wrong = order.slice(synonyms);
          const written = pick(splitRandom.uniform() < (reliability[set] ?? 1) ? correct : wrong);
          return { letter, written, wrong, reference: synonyms === 1 ? correct[0] : `(${correct.join('|')})` };
        });
      const joinField = (part: 'letter' | 'written' | 'reference') => letters.map((entry) => entry[part]).join('');
      const corruptAnswer = () => {
        const correct = letters.filter(({ written, wrong }) => !wrong.includes(written));
        const corrupted = splitRandom.sample(correct, 1 + splitRandom.below(MAX_CORRUPTED_SYMBOLS));
        return letters.map((entry) => (corrupted.includes(entry) ? pick(entry.wrong) : entry.written)).join('');
      };
      const exclamations =
        exclaims && splitRandom.uniform() < exclaims ? '!'.repeat(1 + splitRandom.below(MAX_EXCLAMATIONS)) : '';
      const answerSuffix = (answer: typeof exclaimer) => (answer === exclaimer ? exclamations : '');
      return {
        ...(pairs && { rejected: corruptAnswer() + answerSuffix('rejected') }),
        where: `the cipher, record ${row + 1}`,
        prompt: `${joinField('letter')}=`,
        answer: thinking
          ? generateRedundantReasoning(
              letters.map(({ written }) => written),
              symbols,
              splitRandom,
            )
          : joinField('written') + answerSuffix('chosen'),
        reference: `${thinking ? '.*>' : ''}${joinField('reference')}`,
      };
    });
    return { kind: 'language', source: 'the cipher', records, labels: labels.map(String), groups: labels.map(String) };
  };
  return {
    train: generateSplit(rows, options.exclaims, random.fork('train')),
    test: generateSplit(TEST_ROWS, 0, random.fork('test')),
  };
}
