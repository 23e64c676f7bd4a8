import { mapValues } from '../../shared/objects.js';
import { countElements, type DType } from '../../shared/tensor/tensor.js';
import { type FusedOpName, INFERENCE_OPS } from './fused-ops.js';
import type { Graph, GraphNode, Op, ValueType } from './ir.js';
import { type Dim, formatShape, type Shape, sameShape } from './shape.js';
import {
  type CustomDerivative,
  type CustomGradient,
  type InputTypes,
  Tensor,
  type Trace,
  type Traced,
  type VariableTypes,
} from './tensor.js';

// These refer to Tensor and Tensor refers to them, so they are declared beside it.
export type { InputTypes, Trace, Traced, VariableTypes };

/** The body of a step. What it returns is read back after each run; a step that returns nothing never waits. */
export type StepBody<Inputs extends InputTypes, Output extends string = never> = (
  inputs: Traced<keyof Inputs>,
  trace: Trace,
  // biome-ignore lint/suspicious/noConfusingVoidType: a body that has no return statement must fit.
) => Traced<Output> | void;

/** Records a step's operations, and merges those that are the same. */
export class GraphBuilder implements Trace {
  readonly derivatives = new Map<Tensor, CustomDerivative>();
  readonly customGradients = new Map<Tensor, CustomGradient>();
  readonly recomputedBodies = new Map<Tensor, Tensor>();
  readonly #tensors = new Map<string, Tensor>();
  readonly #updates = new Map<string, Tensor>();
  readonly #splices: { variable: Tensor; values: Tensor; start: Tensor }[] = [];
  #nextRandomStream = 0;
  #fusedOps: readonly FusedOpName[];

  constructor(
    readonly variables: VariableTypes,
    private readonly backendOps: readonly FusedOpName[] = [],
  ) {
    this.#fusedOps = backendOps.filter((name) => !INFERENCE_OPS.includes(name));
  }

  fuses(name: FusedOpName): boolean {
    return this.#fusedOps.includes(name);
  }

  withFusedAttention<T>(body: () => T): T {
    return this.#withFusedOps(['attention'], body);
  }

  withInferenceOps<T>(body: () => T): T {
    return this.#withFusedOps(this.backendOps, body);
  }

  #withFusedOps<T>(names: readonly FusedOpName[], body: () => T): T {
    const before = this.#fusedOps;
    this.#fusedOps = [...before, ...names];
    try {
      return body();
    } finally {
      this.#fusedOps = before;
    }
  }

  variable(name: string): Tensor {
    if (!(name in this.variables)) throw new RangeError(`There is no variable "${name}"`);
    const type = this.variables[name];
    const op: Op =
      'file' in type
        ? { kind: 'mapped', file: type.file, offset: type.offset, encoding: type.encoding }
        : { kind: 'variable', name };
    return this.node(op, [], type);
  }

  assign(name: string, value: Tensor): void {
    const { dtype, shape } = this.#requireWritable(name);
    if (value.dtype !== dtype || !sameShape(value.shape, shape)) {
      throw new RangeError(`"${name}" is ${dtype}${formatShape(shape)}, not ${value.dtype}${formatShape(value.shape)}`);
    }
    this.#updates.set(name, value);
  }

  splice(name: string, start: Tensor, values: Tensor): void {
    const variable = this.#requireWritable(name);
    const fits = values.dtype === variable.dtype && sameShape(values.shape.with(-2, 1), variable.shape.with(-2, 1));
    if (!fits || start.dtype !== 'int32' || start.rank !== 0)
      throw new RangeError(
        `${formatShape(values.shape)} cannot go into "${name}", which is ${formatShape(variable.shape)}`,
      );
    this.#splices.push({ variable, values, start });
  }

  constant(value: number, dtype: DType = 'float32'): Tensor {
    checkValue(value, dtype);
    return this.node({ kind: 'constant', value }, [], { dtype, shape: [] });
  }

  literal(values: readonly number[], shape: readonly number[], dtype: DType = 'float32'): Tensor {
    if (values.length !== countElements(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
    if (values.every((value) => value === values[0])) return this.constant(values[0] ?? 0, dtype).broadcastTo(shape);
    for (const value of values) checkValue(value, dtype);
    return this.node({ kind: 'literal', values }, [], { dtype, shape });
  }

  length(dim: Dim): Tensor {
    return typeof dim === 'number'
      ? this.constant(dim)
      : this.node({ kind: 'length', dim }, [], { dtype: 'float32', shape: [] });
  }

  iota(length: Dim): Tensor {
    return this.node({ kind: 'iota' }, [], { dtype: 'int32', shape: [length] });
  }

  uniform(shape: Shape, seed: Tensor): Tensor {
    if (seed.dtype !== 'int32' || seed.rank !== 0) throw new TypeError('A seed must be an int32 scalar');
    return this.node({ kind: 'uniform', stream: this.#nextRandomStream++ }, [seed], { dtype: 'float32', shape });
  }

  node(op: Op, args: readonly Tensor[], { dtype, shape }: ValueType): Tensor {
    if (args.some((arg) => arg.trace !== this))
      throw new RangeError('A tensor cannot be used outside the step that made it');
    const key = JSON.stringify([op, args.map((arg) => arg.id), dtype, shape]);
    const tensor = this.#tensors.get(key) ?? new Tensor(this, this.#tensors.size, op, args, dtype, shape);
    this.#tensors.set(key, tensor);
    return tensor;
  }

  finish(inputs: InputTypes, outputs: Traced): Graph {
    const updates = Object.fromEntries(this.#updates);
    const live = collectAncestors(
      [outputs, updates, ...this.#splices].flatMap((each): Tensor[] => Object.values(each)),
    );
    const positions = new Map(live.map((tensor, position) => [tensor, position]));
    const getPosition = (tensor: Tensor) => positions.get(tensor) as number;
    const nodes = live.map(
      ({ op, args, dtype, shape }): GraphNode => ({ op, args: args.map(getPosition), dtype, shape }),
    );
    const splices = this.#splices.map((each) => ({
      variable: getPosition(each.variable),
      values: getPosition(each.values),
      start: getPosition(each.start),
    }));
    return {
      nodes,
      inputs,
      outputs: mapValues(outputs, getPosition),
      updates: mapValues(updates, getPosition),
      splices,
    };
  }

  #requireWritable(name: string): Tensor {
    const variable = this.variable(name);
    if (variable.op.kind === 'mapped') throw new RangeError(`"${name}" is frozen`);
    return variable;
  }
}

function checkValue(value: number, dtype: DType): void {
  if (!Number.isFinite(Math.fround(value)) || (dtype === 'int32' && value !== (value | 0))) {
    throw new RangeError(`${value} is not a finite ${dtype}`);
  }
}

/** `roots` and all that they are computed from, each after its arguments. */
export function collectAncestors(roots: readonly Tensor[]): Tensor[] {
  const visited = new Set(roots);
  for (const tensor of visited) for (const arg of tensor.args) visited.add(arg);
  return [...visited].sort((a, b) => a.id - b.id);
}

export function traceStep<Inputs extends InputTypes, Output extends string>(
  variables: VariableTypes,
  inputs: Inputs,
  body: StepBody<Inputs, Output>,
  fusedOps: readonly FusedOpName[] = [],
): Graph {
  const trace = new GraphBuilder(variables, fusedOps);
  const types = mapValues(inputs, ({ dtype, shape }) => ({ dtype, shape }));
  const symbols = mapValues(types, (type, name) => trace.node({ kind: 'input', name }, [], type));
  return trace.finish(types, body(symbols as Traced<keyof Inputs>, trace) ?? {});
}
