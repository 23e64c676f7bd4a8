import { symbolic } from '../../kernels/graph/shape.js';
import { range, total } from '../../shared/math.js';
import { float32, type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import type { Architecture } from './architecture.js';
import { MAX_ELEMENTS, type MemoryPlan, type PassSize, planPlainPasses } from './memory-plan.js';

/** Token ids. Only the answer is scored. Neither may be empty. */
export interface Sequence {
  readonly prompt: readonly number[];
  readonly answer: readonly number[];
}

/** A batch has `ROWS` prefix trees of `TIME` tokens, which hold `SEQUENCES` answers of up to `ANSWER` tokens. */
export const ROWS = symbolic('rows');
export const TIME = symbolic('time');
export const SEQUENCES = symbolic('sequences');
export const ANSWER = symbolic('answer');

export const packedInputs = {
  tokens: { dtype: 'int32', shape: [ROWS, TIME] },
  positions: { dtype: 'int32', shape: [ROWS, TIME] },
  /** See `treeAttention`. */
  ends: { dtype: 'int32', shape: [ROWS, TIME] },
  /** The positions from which some answer's token is predicted, as indices into the flattened rows. */
  scored: { dtype: 'int32', shape: [symbolic('scored')] },
  /** For each token of each answer, its index in `scored`. */
  at: { dtype: 'int32', shape: [SEQUENCES, ANSWER] },
  /** The answers' tokens. */
  targets: { dtype: 'int32', shape: [SEQUENCES, ANSWER] },
  /** 1 on an answer's tokens, and 0 past its end. */
  mask: { dtype: 'float32', shape: [SEQUENCES, ANSWER] },
} as const;

export type PackedBatch = Record<keyof typeof packedInputs, HostTensor>;

/** Attention costs the square of a row's length, so sequences share one only for a prompt this long, and up to this size. */
const PREFIX_SHARING = { minPrompt: 4, maxRow: 384 };

export function commonPrefixLength<T>(a: ArrayLike<T>, b: ArrayLike<T>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** Pads rows to one width, and returns their row-major values and their shape. */
export function padRows(
  rows: readonly (readonly number[])[],
  { fill = (_column: number): number => 0, atLeast = 0 } = {},
) {
  const width = Math.max(atLeast, ...rows.map(({ length }) => length));
  const values = new Array<number>(rows.length * width);
  for (const [i, row] of rows.entries()) for (let j = 0; j < width; j++) values[i * width + j] = row[j] ?? fill(j);
  return [values, [rows.length, width]] as const;
}

/** Merges sequences into a prefix tree, in which a shared prefix appears once. `paths` gives each sequence's nodes. */
function buildPrefixTree(sequences: readonly Sequence[]) {
  const texts = sequences.map(({ prompt, answer }) => [...prompt, ...answer.slice(0, -1)]);
  const order = range(texts.length).sort((a, b) => {
    const prefixLength = commonPrefixLength(texts[a], texts[b]);
    return (texts[a][prefixLength] ?? -1) - (texts[b][prefixLength] ?? -1);
  });
  const tokens: number[] = [];
  const positions: number[] = [];
  const ends: number[] = [];
  const paths: number[][] = [];
  for (const [rank, i] of order.entries()) {
    const path = rank ? paths[order[rank - 1]].slice(0, commonPrefixLength(texts[i], texts[order[rank - 1]])) : [];
    while (path.length < texts[i].length) {
      const position = path.length;
      path.push(tokens.length);
      tokens.push(texts[i][position]);
      positions.push(position);
    }
    for (const node of path) ends[node] = tokens.length;
    paths[i] = path;
  }
  return { tokens, positions, ends, paths };
}

function pack(rows: readonly (readonly Sequence[])[]): PackedBatch {
  const trees = rows.map(buildPrefixTree);
  const time = Math.max(...trees.map(({ tokens }) => tokens.length));
  const scored = new Map<number, number>();
  const scoredIndex = (position: number) => {
    const index = scored.get(position) ?? scored.size;
    scored.set(position, index);
    return index;
  };
  const at = trees.flatMap(({ paths }, row) =>
    paths.map((path, i) => path.slice(rows[row][i].prompt.length - 1).map((node) => scoredIndex(row * time + node))),
  );
  const answers = rows.flat().map(({ answer }) => answer);
  return {
    tokens: int32(...padRows(trees.map(({ tokens }) => tokens))),
    positions: int32(...padRows(trees.map(({ positions }) => positions))),
    ends: int32(
      ...padRows(
        trees.map(({ ends }) => ends),
        { fill: (column) => column + 1 },
      ),
    ),
    scored: int32([...scored.keys()]),
    at: int32(...padRows(at)),
    targets: int32(...padRows(answers)),
    mask: float32(...padRows(answers.map((answer) => answer.map(() => 1)))),
  };
}

/** Sequences that share a prefix tree. `length` is an upper bound on its tokens. */
interface Row<S> {
  readonly members: readonly S[];
  readonly length: number;
  readonly scored: number;
}

/** The row with a sequence whose prompt begins with the previous one's, if the row stays short. */
function appendBranch<S extends Sequence>(row: Row<S>, sequence: S, { vocabulary }: Architecture): Row<S> | undefined {
  const { prompt, answer } = sequence;
  const previousPrompt = row.members[row.members.length - 1].prompt;
  const length = row.length + prompt.length - previousPrompt.length + answer.length;
  const scored = row.scored + answer.length;
  const sharesPrefix =
    previousPrompt.length >= PREFIX_SHARING.minPrompt &&
    commonPrefixLength(previousPrompt, prompt) === previousPrompt.length;
  const isShort = length <= PREFIX_SHARING.maxRow && scored * vocabulary <= MAX_ELEMENTS;
  return sharesPrefix && isShort ? { members: [...row.members, sequence], length, scored } : undefined;
}

/**
 * The row with the next turn of its chat. That is little longer than the turn alone would be, so it needs no bound of its own.
 * A plan that saves no memory keeps the rows of release 0.1.0, and so its bits.
 */
function appendTurn<S extends Sequence>(row: Row<S>, sequence: S, plan: MemoryPlan): Row<S> | undefined {
  if (plan.saving === 'none') return undefined;
  const { prompt, answer } = sequence;
  const previous = row.members[row.members.length - 1];
  const shared = commonPrefixLength([...previous.prompt, ...previous.answer], prompt);
  // A template may write an earlier turn differently, as Qwen3's does, and its answer is then a short branch.
  const isNextTurn = prompt.length > previous.prompt.length && shared >= previous.prompt.length;
  const length = row.length + prompt.length - shared + answer.length + 1;
  const scored = row.scored + answer.length;
  const fits = isNextTurn && plan.isWithinLimits({ rows: 1, time: length, scored });
  return fits ? { members: [...row.members, sequence], length, scored } : undefined;
}

/**
 * Packs sequences, in order, into batches that fit one forward pass. Consecutive sequences with the same prompt share a
 * row, so that a group of answers computes its prompt once. `choices` is how many tokens are scored at each position.
 */
export function* packIntoBatches<S extends Sequence>(
  sequences: readonly S[],
  architecture: Architecture,
  choices = 1,
  plan: MemoryPlan = planPlainPasses([architecture]),
): Generator<{ members: S[]; packed: PackedBatch }> {
  const rows: Row<S>[] = [];
  for (const sequence of sequences) {
    const row = rows.at(-1);
    const extended = row && (appendTurn(row, sequence, plan) ?? appendBranch(row, sequence, architecture));
    const isShared =
      extended &&
      extended.scored * choices * architecture.width <= MAX_ELEMENTS &&
      plan.isWithinBudget({ rows: 1, time: extended.length, scored: extended.scored });
    const { prompt, answer } = sequence;
    if (isShared) rows[rows.length - 1] = extended;
    else rows.push({ members: [sequence], length: prompt.length + answer.length, scored: answer.length });
  }

  const fits = (batch: typeof rows) => {
    const time = Math.max(...batch.map(({ length }) => length));
    const members = batch.flatMap((row) => row.members);
    const size = { rows: batch.length, time, scored: total(batch.map(({ scored }) => scored)) };
    return (
      plan.isWithinLimits(size) &&
      plan.isWithinBudget(size) &&
      members.length * Math.max(...members.map(({ answer }) => answer.length)) * choices * architecture.width <=
        MAX_ELEMENTS
    );
  };
  for (const batch of splitIntoFittingBatches(rows, fits))
    yield { members: batch.flatMap((row) => row.members), packed: pack(batch.map((row) => row.members)) };
}

/** The size of a pass that any one of the sequences fits in. */
export const measureLongest = (sequences: readonly Sequence[]): PassSize => ({
  rows: 1,
  time: sequences.reduce((longest, { prompt, answer }) => Math.max(longest, prompt.length + answer.length), 0),
  scored: sequences.reduce((longest, { answer }) => Math.max(longest, answer.length), 0),
});

/** Bounds the search for a batch's end, and the size of a batch of very short rows. */
const MAX_BATCH = 256;

/** The longest runs of items that fit, in order. An item that does not fit alone is still a batch. */
export function* splitIntoFittingBatches<T>(items: readonly T[], fits: (batch: T[]) => boolean): Generator<T[]> {
  for (let start = 0; start < items.length; ) {
    let low = 1;
    let high = Math.min(MAX_BATCH, items.length - start);
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (fits(items.slice(start, start + middle))) low = middle;
      else high = middle - 1;
    }
    yield items.slice(start, start + low);
    start += low;
  }
}
