import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, pickBy, withPrefix } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { type Role, type TensorSpec, type Tensors, zeros } from '../../shared/tensor/tensor.js';

export interface ParameterSpec extends TensorSpec {
  readonly role: Role;
  /** Draws one starting value. */
  readonly initial: (random: SeededRandom) => number;
}

export type ParameterSpecs = Readonly<Record<string, ParameterSpec>>;

/** One pass through a layer: where its variables are, and whether it is training. */
export class Pass {
  /** A pass is a training pass if it has a `seed`, the int32 scalar that dropout draws from. */
  constructor(
    readonly trace: Trace,
    readonly seed?: Tensor,
    readonly prefix = '',
  ) {}

  /** The pass of a part whose variables are named `<name>.<...>`. */
  within(name: string): Pass {
    return new Pass(this.trace, this.seed, `${this.prefix}${name}.`);
  }

  get(name: string): Tensor {
    return this.trace.variable(this.prefix + name);
  }

  /** Whether training must leave this tensor as it is. */
  isFrozen(name: string): boolean {
    const variable = this.trace.variables[this.prefix + name];
    return 'file' in variable || ('role' in variable && variable.role === 'frozen');
  }

  set(name: string, value: Tensor): void {
    this.trace.assign(this.prefix + name, value);
  }
}

/** A description of part of a network. It holds no values: those are named tensors that a method passes around. */
export interface Layer {
  readonly tensors: ParameterSpecs;
  forward(x: Tensor, pass: Pass): Tensor;
}

/** The name of the module that a tensor belongs to: all before its last dot. */
export const getModuleName = (tensor: string) => tensor.slice(0, Math.max(0, tensor.lastIndexOf('.')));

/** The tensors of named parts, under PyTorch's dotted names. */
export const collectParameterSpecs = (parts: Readonly<Record<string, Pick<Layer, 'tensors'>>>): ParameterSpecs =>
  Object.assign({}, ...Object.entries(parts).map(([name, part]) => withPrefix(`${name}.`, part.tensors)));

/** Returns a function that applies a layer by its name, within `pass`. */
export const bindLayers = (layers: Readonly<Record<string, Layer>>, pass: Pass) => (name: string, x: Tensor) =>
  layers[name].forward(x, pass.within(name));

/** Layers in the order given. A bare function is a layer with no tensors. */
export function sequential(parts: Readonly<Record<string, Layer | ((x: Tensor) => Tensor)>>): Layer {
  const layers = mapValues(
    parts,
    (part): Layer => (typeof part === 'function' ? { tensors: {}, forward: (x) => part(x) } : part),
  );
  return {
    tensors: collectParameterSpecs(layers),
    forward: (input, pass) =>
      Object.entries(layers).reduce((x, [name, layer]) => layer.forward(x, pass.within(name)), input),
  };
}

/** Starting values. Each tensor has its own stream, so it starts the same whatever else the model holds. */
export function initialWeights(specs: ParameterSpecs, random: SeededRandom): Tensors {
  return mapValues(specs, (spec, name) => {
    const tensor = zeros(spec);
    const stream = random.fork(name);
    for (let i = 0; i < tensor.data.length; i++) tensor.data[i] = spec.initial(stream);
    return tensor;
  });
}

/** The tensors that an optimiser updates. */
export const trainable = <T extends TensorSpec>(specs: Readonly<Record<string, T>>) =>
  pickBy(specs, ({ role }) => role === 'trainable' || role === 'private');

/** The variables of these names, in a step that is being traced. */
export const traceVariables = (trace: Trace, specs: Readonly<Record<string, TensorSpec>>): Traced =>
  mapValues(specs, (_, name) => trace.variable(name));

/** The starting weights that the job's seed gives, the same on the server and on every client. */
export const seededInitialWeights = ({ seed }: { seed: number }, { tensors }: Pick<Layer, 'tensors'>): Tensors =>
  initialWeights(tensors, new SeededRandom(seed, 'weights'));
