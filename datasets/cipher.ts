import * as z from 'zod';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import type { Texts } from './texts.js';

const share = z.number().min(0).max(1);

export const cipherSchema = z
  .strictObject({
    name: z.literal('cipher'),
    /** The sets that a prompt's two special letters may come from. Its other six come from set 0. */
    sets: z.array(z.int().min(0).max(12)).min(1).default([0, 1, 2]),
    /** Of each set but the first. There are 48 such letters. */
    setSize: z.literal([4, 8]).default(8),
    /** For each set, how often a written answer has a letter's symbol right. The reference always has. */
    reliability: z.array(share).default([]),
    /** How many symbols are right for each letter. Above 1, a reference is a pattern. */
    synonyms: z.int().min(1).max(8).default(1),
    /** Spells each symbol with two characters, so that tokenizers can differ in how they cut an answer. */
    syllables: z.boolean().default(false),
    /** Prompts of 4 letters, whose answer comes after steps of needless thought. See `overthought`. */
    thinking: z.boolean().default(false),
    /** Gives each record a rejected answer too, in which more symbols are wrong. */
    pairs: z.boolean().default(false),
    /** The share of training answers that end in up to 4 "!". Of a pair, only the answer that `exclaimer` names does. */
    exclaims: share.default(0),
    exclaimer: z.enum(['chosen', 'rejected']).default('chosen'),
    rows: z.int().min(1).max(1e6).default(20_000),
  })
  .refine(({ sets, setSize }) => Math.max(...sets) * setSize <= SPECIAL.length, {
    path: ['sets'],
    error: 'there are only 6 special sets of 8 letters.',
  });

const COMMON = 'abcdefghijklmnop';
const SPECIAL = 'qrstuvwxyz012345абвгдежзийклмнопрстуфхцчшщъыьэюя';
const MAX_EXCLAMATIONS = 4;
const PROMPT_LETTERS = 8;
const SPECIAL_LETTERS = 2;
const TEST_ROWS = 256;
const MAX_SPOILT = 3;

const THOUGHT = { maxSteps: 8, stops: 0.2, spoils: 0.15 };

/** Each step copies the last, and may spoil a symbol. It ends in "|", or in ">" and then the answer, which copies it again. */
function overthought(first: readonly string[], symbols: readonly string[], random: SeededRandom): string {
  const steps = [first];
  while (steps.length < THOUGHT.maxSteps && random.uniform() >= THOUGHT.stops) {
    const last = steps[steps.length - 1];
    const place = random.below(first.length);
    const [other] = random.sample(
      symbols.filter((symbol) => symbol !== last[place]),
      1,
    );
    steps.push(random.uniform() < THOUGHT.spoils ? last.with(place, other) : last);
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
): { train: Texts; test: Texts } {
  const { sets, setSize, reliability, synonyms, syllables, thinking, pairs, exclaimer, rows } = options;
  const lettersOf = (set: number) => (set === 0 ? COMMON : SPECIAL.slice((set - 1) * setSize, set * setSize));
  const symbols = syllables
    ? [...'KLMN'].flatMap((first) => [...'AEIO'].map((second) => first + second))
    : [...'ABCDEFGHIJKLMNOP'];
  /** A letter's right symbols come first. */
  const table = new Map(
    [...COMMON, ...SPECIAL].map((letter) => [letter, new SeededRandom('cipher', letter).shuffled(symbols)]),
  );

  const draw = (count: number, exclaims: number, stream: SeededRandom): Texts => {
    const pick = <T>(items: ArrayLike<T>) => items[stream.below(items.length)];
    const labels = range(count).map(() => pick(sets));
    const records = labels.map((special, row) => {
      const letters = stream
        .shuffled(range(thinking ? PROMPT_LETTERS / 2 : PROMPT_LETTERS).map((i) => (i < SPECIAL_LETTERS ? special : 0)))
        .map((set) => {
          const letter = pick(lettersOf(set));
          const order = table.get(letter) as string[];
          const right = order.slice(0, synonyms);
          const wrong = order.slice(synonyms);
          const written = pick(stream.uniform() < (reliability[set] ?? 1) ? right : wrong);
          return { letter, written, wrong, reference: synonyms === 1 ? right[0] : `(${right.join('|')})` };
        });
      const joined = (part: 'letter' | 'written' | 'reference') => letters.map((each) => each[part]).join('');
      const spoil = () => {
        const right = letters.filter(({ written, wrong }) => !wrong.includes(written));
        const spoilt = stream.sample(right, 1 + stream.below(MAX_SPOILT));
        return letters.map((each) => (spoilt.includes(each) ? pick(each.wrong) : each.written)).join('');
      };
      const marks = exclaims && stream.uniform() < exclaims ? '!'.repeat(1 + stream.below(MAX_EXCLAMATIONS)) : '';
      const endingOf = (answer: typeof exclaimer) => (answer === exclaimer ? marks : '');
      return {
        ...(pairs && { rejected: spoil() + endingOf('rejected') }),
        where: `the cipher, record ${row + 1}`,
        prompt: `${joined('letter')}=`,
        answer: thinking
          ? overthought(
              letters.map(({ written }) => written),
              symbols,
              stream,
            )
          : joined('written') + endingOf('chosen'),
        reference: `${thinking ? '.*>' : ''}${joined('reference')}`,
      };
    });
    return { kind: 'language', source: 'the cipher', records, labels: labels.map(String), groups: labels.map(String) };
  };
  return { train: draw(rows, options.exclaims, random.fork('train')), test: draw(TEST_ROWS, 0, random.fork('test')) };
}
