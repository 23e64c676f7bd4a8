import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { treeAttention } from '../../models/language/attention.js';
import type { Pass } from '../../models/layer.js';
import { range } from '../../shared/records.js';
import { int32 } from '../../shared/tensor.js';
import { int32Rows } from '../../shared/tensor-rows.js';
import { ints } from '../ranking/steps.js';
import { BEGIN, type IdWriter } from './writer.js';

/** Semantic IDs, with any marks between them. */
export type Line = readonly (readonly number[] | number)[];

const [ROWS, TARGETS, LINES] = ['rows', 'targets', 'lines'].map(symbolic);

/** Reads whole lines at once, several to a row of `length` tokens, so that short ones waste little. */
export class LineReader {
  readonly inputs;

  constructor(
    private readonly writer: IdWriter,
    private readonly length: number,
  ) {
    const rows = ints(ROWS, length);
    const targets = ints(TARGETS, writer.shape.levels);
    this.inputs = { tokens: rows, positions: rows, ends: rows, before: targets, ids: targets, last: ints(LINES) };
  }

  /** `before` has the place that predicts each code of each of `ids`, and `last` the place of each line's last token. */
  pack(lines: readonly Line[]) {
    const { length, writer } = this;
    const texts = lines.map((line) => [
      BEGIN,
      ...line.flatMap((part) => (typeof part === 'number' ? part : writer.tokensOf(part))),
    ]);
    const [filled, starts]: number[][] = [[], []];
    for (const i of range(texts.length).sort((a, b) => texts[b].length - texts[a].length)) {
      const roomy = filled.findIndex((used) => used + texts[i].length <= length);
      const row = roomy < 0 ? filled.push(0) - 1 : roomy;
      starts[i] = row * length + filled[row];
      filled[row] += texts[i].length;
    }

    const rowsOf = (value: (column: number) => number) =>
      int32(
        new Int32Array(filled.length * length).map((_, i) => value(i % length)),
        [filled.length, length],
      );
    // Padding sees itself alone.
    const [tokens, positions, ends] = [rowsOf(() => BEGIN), rowsOf(() => 0), rowsOf((column) => column + 1)];
    const [before, ids]: (readonly number[])[][] = [[], []];
    for (const [i, text] of texts.entries()) {
      tokens.data.set(text, starts[i]);
      positions.data.set(range(text.length), starts[i]);
      ends.data.fill((starts[i] % length) + text.length, starts[i], starts[i] + text.length);
      let place = starts[i];
      for (const part of lines[i]) {
        if (typeof part === 'number') place++;
        else {
          ids.push(part);
          before.push(part.map(() => place++));
        }
      }
    }
    const last = int32(texts.map((text, i) => starts[i] + text.length - 1));
    return { tokens, positions, ends, before: int32Rows(before), ids: int32Rows(ids), last };
  }

  /** [rows * length, width] */
  states({ tokens, positions, ends }: Traced, pass: Pass): Tensor {
    return this.writer.decoder.states(this.writer.embed(tokens, pass), positions, treeAttention(ends), pass);
  }

  /** The mean cross-entropy of an ID. Every one is a target. */
  loss(batch: Traced, pass: Pass): Tensor {
    return this.writer
      .logProbs(this.states(batch, pass).gather(batch.before), batch.ids, pass)
      .sum({ axis: 1 })
      .mean()
      .neg();
  }
}
