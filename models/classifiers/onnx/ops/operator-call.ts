import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { isTensor } from '../../../../shared/tensor/tensor.js';
import type { Pass } from '../../../nn/layer.js';
import { requireConstantNumbers } from '../constant-folding.js';
import type { OnnxAttribute, OnnxNode } from '../decode.js';
import { collapseBatchRepeats } from '../fixed-batch.js';

/** What the nodes of one pass share. */
export interface ImportScope {
  readonly pass: Pass;
  readonly opset: number;
  /** The newest format of stored network that the operators may use. */
  readonly format: number;
  /** The batch size that the file was written for, unless it is dynamic. */
  readonly batch: number | undefined;
  /** The new values of running statistics. A layer that is called twice updates them twice. */
  readonly updates: Map<string, Tensor>;
  /** The values that are lists of tensors, by name. */
  readonly sequences: Map<string, Tensor[]>;
}

/** An optional input that is left out is undefined. */
export type Operator = (inputs: Tensor[], call: OperatorCall) => Tensor | Tensor[];
export type Operators = Readonly<Record<string, Operator>>;

const isNumberList = (value: unknown): value is readonly number[] =>
  Array.isArray(value) && typeof value[0] !== 'string';
const isTextList = (value: unknown): value is readonly string[] => Array.isArray(value) && typeof value[0] !== 'number';

/** One ONNX node as it is being traced, with typed access to its attributes. */
export class OperatorCall {
  constructor(
    readonly node: OnnxNode,
    readonly scope: ImportScope,
  ) {}

  number(name: string, fallback?: number): number {
    return this.#attribute(name, fallback, (value) => typeof value === 'number');
  }

  text(name: string, fallback: string): string {
    return this.#attribute(name, fallback, (value) => typeof value === 'string');
  }

  numbers(name: string, fallback?: readonly number[]): readonly number[] {
    return this.#attribute(name, fallback, isNumberList);
  }

  texts(name: string, fallback: readonly string[]): readonly string[] {
    return this.#attribute(name, fallback, isTextList);
  }

  /** A text that must be one of `supported`, of which the first is the default. */
  choice<const Choice extends string>(name: string, supported: readonly Choice[]): Choice {
    const value = this.text(name, supported[0]) as Choice;
    if (!supported.includes(value)) throw new RangeError(`its ${name} "${value}" is not supported`);
    return value;
  }

  tensor(name: string) {
    return this.#attribute(name, undefined, isTensor);
  }

  has(name: string): boolean {
    return this.node.attributes.has(name);
  }

  /** A list that is an input in later opsets, and an attribute in earlier ones. */
  list(name: string, input: Tensor | undefined): readonly number[] {
    return input ? requireConstantNumbers(input) : this.numbers(name, []);
  }

  /** The operands of an element-wise op, ready to broadcast at any batch size. */
  alignOperands(operands: Tensor[]): Tensor[] {
    return operands.map((x) =>
      operands.reduce((each, other) => collapseBatchRepeats(each, other.shape, this.scope.batch), x),
    );
  }

  #attribute<T extends OnnxAttribute>(name: string, fallback: T | undefined, is: (value: unknown) => value is T): T {
    const value = this.node.attributes.get(name) ?? fallback;
    if (!is(value)) throw new RangeError(`its attribute "${name}" is missing, or of the wrong type`);
    return value;
  }
}
