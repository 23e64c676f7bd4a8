import { formatShape, multiplyDims, sameDim } from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import type { Operators } from './operator-call.js';

/** A tensor with a label for each axis. The axes under an ellipsis are labelled by their distance from its end. */
interface Term {
  readonly tensor: Tensor;
  readonly labels: readonly string[];
}

const LABELS = '[a-zA-Z]*(?:\\.\\.\\.)?[a-zA-Z]*';
const EQUATION = new RegExp(`^${LABELS}(?:,${LABELS})*(?:->${LABELS})?$`);

const countLetters = (text: string) => text.replace('...', '').length;

function parseLabels(text: string, ellipsisRank: number): string[] {
  const [before, after] = text.split('...');
  const ellipsis = range(ellipsisRank).map((axis) => String(ellipsisRank - axis));
  return after === undefined ? [...before] : [...before, ...ellipsis, ...after];
}

function parseEquation(equation: string, operands: Tensor[]): { terms: Term[]; output: string[] } {
  const mismatchError = () =>
    new RangeError(`"${equation}" does not fit ${operands.map(({ shape }) => formatShape(shape)).join(' and ')}`);
  const compact = equation.replaceAll(' ', '');
  const [left, right] = compact.split('->');
  const texts = left.split(',');
  if (!EQUATION.test(compact) || texts.length !== operands.length) throw mismatchError();
  const ellipsisRanks = operands.map(({ rank }, i) => Math.max(0, rank - countLetters(texts[i])));
  const terms = operands.map((tensor, i) => ({ tensor, labels: parseLabels(texts[i], ellipsisRanks[i]) }));
  // Without an arrow, the output has the ellipsis and then each letter that stands once, in order.
  const letters = [...left.replace(/[.,]/g, '')];
  const unrepeated = letters.filter((letter) => letters.indexOf(letter) === letters.lastIndexOf(letter));
  const output = parseLabels(right ?? `...${unrepeated.sort().join('')}`, Math.max(...ellipsisRanks));
  const isKnown = (label: string) => terms.some(({ labels }) => labels.includes(label));
  if (terms.some(({ tensor, labels }) => labels.length !== tensor.rank) || !output.every(isKnown))
    throw mismatchError();
  return { terms, output };
}

const getLength = ({ tensor, labels }: Term, label: string) => tensor.shape[labels.indexOf(label)];

/** The term's tensor with its axes in the order of `labels`. */
function arrange(term: Term, labels: readonly string[]): Tensor {
  if (String(labels) === String(term.labels)) return term.tensor;
  return term.tensor.transpose(labels.map((label) => term.labels.indexOf(label)));
}

/** Sums over the axes whose labels are not among `kept`. */
function sumOthers({ tensor, labels }: Term, kept: readonly string[]): Term {
  const axis = range(tensor.rank).filter((each) => !kept.includes(labels[each]));
  return { tensor: tensor.sum({ axis }), labels: labels.filter((label) => kept.includes(label)) };
}

/** Where a label stands twice, keeps the diagonal of those two axes. */
function takeDiagonals({ tensor, labels }: Term): Term {
  const second = labels.findIndex((label, axis) => labels.indexOf(label) < axis);
  if (second < 0) return { tensor, labels };
  const [rows, columns] = [labels.indexOf(labels[second]), second].map((axis) =>
    tensor.trace.iota(tensor.shape[axis]).reshape(tensor.shape.map((dim, each) => (each === axis ? dim : 1))),
  );
  const diagonal = tensor.where(rows.equal(columns), 0).sum({ axis: second });
  return takeDiagonals({ tensor: diagonal, labels: labels.toSpliced(second, 1) });
}

/** Multiplies two terms, and sums over the labels that are not among `kept`, as one stack of matrix products. */
function contract(first: Term, second: Term, kept: readonly string[]): Term {
  // An axis of length 1 broadcasts against a longer one, as if the term did not have it.
  const reduce = (term: Term, other: Term) => {
    const broadcasts = (label: string) =>
      getLength(term, label) === 1 && other.labels.includes(label) && getLength(other, label) !== 1;
    return sumOthers(
      term,
      term.labels.filter((label) => !broadcasts(label)),
    );
  };
  const [left, right] = [reduce(first, second), reduce(second, first)];
  const a = sumOthers(left, [...kept, ...right.labels]);
  const b = sumOthers(right, [...kept, ...left.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  if (!shared.every((label) => sameDim(getLength(a, label), getLength(b, label))))
    throw new RangeError(`Cannot multiply ${formatShape(first.tensor.shape)} by ${formatShape(second.tensor.shape)}`);
  const stacked = shared.filter((label) => kept.includes(label));
  const inner = shared.filter((label) => !kept.includes(label));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label)));

  const listLengths = (term: Term, labels: string[]) => labels.map((label) => getLength(term, label));
  const toMatrices = (term: Term, outer: string[]) =>
    arrange(term, [...stacked, ...outer, ...inner]).reshape([
      ...listLengths(term, stacked),
      ...[outer, inner].map((labels) => multiplyDims(listLengths(term, labels))),
    ]);
  const product = toMatrices(a, rows).matmul(toMatrices(b, columns), { transposeB: true });
  return {
    tensor: product.reshape([...listLengths(a, [...stacked, ...rows]), ...listLengths(b, columns)]),
    labels: [...stacked, ...rows, ...columns],
  };
}

export const einsumOperators: Operators = {
  Einsum: (operands, call) => {
    const floats = operands.map((operand) => operand.cast('float32'));
    const { terms, output } = parseEquation(call.text('equation', ''), floats);
    const product = terms.map(takeDiagonals).reduce((result, term, i) => {
      const neededLater = terms.slice(i + 1).flatMap(({ labels }) => labels);
      return contract(result, term, [...output, ...neededLater]);
    });
    return arrange(sumOthers(product, output), output).cast(operands[0].dtype);
  },
};
