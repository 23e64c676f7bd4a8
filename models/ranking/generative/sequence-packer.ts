import { symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { int32Rows } from '../../../shared/tensor/rows.js';
import { int32 } from '../../../shared/tensor/tensor.js';
import { treeAttention } from '../../language/attention.js';
import type { Pass } from '../../nn/layer.js';
import { intInput } from '../input-specs.js';
import { BEGIN_TOKEN, type SemanticIdDecoder } from './id-decoder.js';

/** Semantic IDs, with any special tokens between them. */
export type IdSequence = readonly (readonly number[] | number)[];

const [ROWS, TARGETS, SEQUENCES] = ['rows', 'targets', 'sequences'].map(symbolic);

/** Packs several sequences into each row of `length` tokens, to save padding, and runs the decoder on those rows. */
export class SequencePacker {
  readonly inputs;

  constructor(
    private readonly idDecoder: SemanticIdDecoder,
    private readonly length: number,
  ) {
    const rows = intInput(ROWS, length);
    const targets = intInput(TARGETS, idDecoder.shape.levels);
    this.inputs = {
      tokens: rows,
      positions: rows,
      ends: rows,
      predictors: targets,
      ids: targets,
      last: intInput(SEQUENCES),
    };
  }

  /**
   * The inputs for these sequences. `ids` lists every ID in them, and `predictors` the position whose state predicts
   * each of its codes. `last` has the position of each sequence's last token. Positions count through all the rows.
   */
  pack(sequences: readonly IdSequence[]) {
    const { length, idDecoder } = this;
    const tokenSequences = sequences.map((sequence) => [
      BEGIN_TOKEN,
      ...sequence.flatMap((part) => (typeof part === 'number' ? part : idDecoder.tokenize(part))),
    ]);
    // First-fit decreasing: the longest sequence first, each into the first row with room.
    const rowLengths: number[] = [];
    const starts: number[] = [];
    for (const i of range(tokenSequences.length).sort((a, b) => tokenSequences[b].length - tokenSequences[a].length)) {
      let row = rowLengths.findIndex((used) => used + tokenSequences[i].length <= length);
      if (row < 0) {
        row = rowLengths.length;
        rowLengths.push(0);
      }
      starts[i] = row * length + rowLengths[row];
      rowLengths[row] += tokenSequences[i].length;
    }

    const fillRows = (value: (column: number) => number) =>
      int32(
        new Int32Array(rowLengths.length * length).map((_, i) => value(i % length)),
        [rowLengths.length, length],
      );
    // A padding token attends only to itself.
    const tokens = fillRows(() => BEGIN_TOKEN);
    const positions = fillRows(() => 0);
    const ends = fillRows((column) => column + 1);
    const predictors: number[][] = [];
    const ids: (readonly number[])[] = [];
    for (const [i, sequenceTokens] of tokenSequences.entries()) {
      tokens.data.set(sequenceTokens, starts[i]);
      positions.data.set(range(sequenceTokens.length), starts[i]);
      ends.data.fill((starts[i] % length) + sequenceTokens.length, starts[i], starts[i] + sequenceTokens.length);
      let position = starts[i];
      for (const part of sequences[i]) {
        if (typeof part === 'number') position++;
        else {
          ids.push(part);
          predictors.push(part.map(() => position++));
        }
      }
    }
    const last = int32(tokenSequences.map((sequenceTokens, i) => starts[i] + sequenceTokens.length - 1));
    return { tokens, positions, ends, predictors: int32Rows(predictors), ids: int32Rows(ids), last };
  }

  /** The hidden state at every position. [rows * length, width] */
  encode({ tokens, positions, ends }: Traced, pass: Pass): Tensor {
    return this.idDecoder.decoder.states(this.idDecoder.embed(tokens, pass), positions, treeAttention(ends), pass);
  }

  /** The mean cross-entropy of an ID. Every ID of a sequence is a target, not only the last. */
  loss(batch: Traced, pass: Pass): Tensor {
    return this.idDecoder
      .logProbs(this.encode(batch, pass).gather(batch.predictors), batch.ids, pass)
      .sum({ axis: 1 })
      .mean()
      .neg();
  }
}
