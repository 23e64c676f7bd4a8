// A network as plain data. This format is stored in model files, so an op or a field may be added, but never changed.

import * as z from 'zod';
import {
  avgPool2d,
  conv2d,
  convTranspose2d,
  countGroups,
  countSkippedPixels,
  maxPool2d,
} from '../../kernels/graph/convolution.js';
import { concat } from '../../kernels/graph/functions.js';
import type { Graph, GraphNode } from '../../kernels/graph/ir.js';
import {
  type Dim,
  formatDim,
  formatShape,
  multiplyDims,
  requireFixedDim,
  resolveShape,
  sameDim,
  sameShape,
  symbolic,
} from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { type Traced, traceStep } from '../../kernels/graph/trace.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { mapValues } from '../../shared/objects.js';
import { countElements, roles } from '../../shared/tensor/tensor.js';
import { type Layer, Pass } from '../nn/layer.js';

/** Format 2 adds grouped and transposed convolutions. A network without them is written in format 1, which all clients read. */
export const NETWORK_FORMATS = [1, 2] as const;
const BATCH = symbolic('batch');
const MAX_STEPS = 100_000;
const MAX_RANK = 12;
/** The most elements in a weight, or in an activation of one example: 1 GiB. */
export const MAX_TENSOR_ELEMENTS = 2 ** 28;

const index = z.int().min(0).max(MAX_TENSOR_ELEMENTS);
const length = index.min(1);
const dtype = z.enum(['float32', 'int32']);
const lengths = z.array(length).max(MAX_RANK);
/** A length, or a multiple of the batch size. */
const dim = z.union([length, z.strictObject({ batch: length })]);
const axes = z.array(index).max(MAX_RANK);
const window = { stride: length, padding: index };

/** `of` holds the positions of the earlier steps that a step reads. */
const step = <const Op extends string, Fields extends z.ZodRawShape>(ops: Op[], operands: number, fields: Fields) =>
  z.strictObject({ op: z.enum(ops), of: z.array(index).length(operands), ...fields });

const stepSchema = z.discriminatedUnion('op', [
  step(['input', 'seed'], 0, {}),
  step(['tensor'], 0, { name: z.string() }),
  step(['constant'], 0, { dtype, shape: lengths, values: z.array(z.number()) }),
  step(['length', 'iota'], 0, { length: dim }),
  step(['neg', 'exp', 'log', 'sqrt', 'sin', 'cos', 'tanh', 'sigmoid', 'relu', 'abs', 'sign', 'floor'], 1, {}),
  step(['stopGradient', 'logSoftmax'], 1, {}),
  step(['add', 'sub', 'mul', 'div', 'maximum', 'minimum', 'greater', 'equal', 'gather'], 2, {}),
  step(['where'], 3, {}),
  step(['cast'], 1, { dtype }),
  step(['reshape', 'broadcast', 'uniform'], 1, { shape: z.array(dim).max(MAX_RANK) }),
  step(['transpose', 'sum', 'max'], 1, { axes }),
  step(['argmax'], 1, { axis: index }),
  step(['slice'], 1, { axis: index, start: index, end: index }),
  step(['concat'], 2, { axis: index }),
  step(['matmul'], 2, { transposeA: z.boolean(), transposeB: z.boolean() }),
  step(['conv'], 2, { ...window, groups: length.optional() }),
  step(['convTranspose'], 2, { ...window, outputPadding: index, groups: length }),
  step(['maxPool', 'avgPool'], 1, { size: length, ...window }),
]);

const graphSchema = z.strictObject({
  steps: z.array(stepSchema).max(MAX_STEPS),
  output: index,
  /** The step whose value each of these tensors takes after the pass. */
  updates: z.record(z.string(), index),
  /** The last step of the extractor, if the network is cut. It has a `shape` if it has a row for each example. */
  cut: z.strictObject({ step: index, shape: lengths.optional() }).optional(),
});

export const tracedNetworkSchema = z.strictObject({
  format: z.literal(NETWORK_FORMATS, {
    error: ({ input }) =>
      typeof input === 'number' && input > Math.max(...NETWORK_FORMATS)
        ? `it is ${input}, and this version of Covey reads ${NETWORK_FORMATS.join(' and ')}. Upgrade Covey`
        : undefined,
  }),
  /** The shape of one example. */
  input: lengths,
  outputs: length,
  tensors: z.record(z.string(), z.strictObject({ dtype, shape: lengths, role: z.enum(roles) })),
  training: graphSchema,
  inference: graphSchema,
});

export type TracedNetwork = z.output<typeof tracedNetworkSchema>;
export type StoredGraph = TracedNetwork['training'];
type StoredStep = z.output<typeof stepSchema>;
type StoredDim = z.output<typeof dim>;

/** A layer that may pass the output of its extractor through `markCut`, and go on with what that returns. */
export interface MarkedLayer extends Layer {
  forward(x: Tensor, pass: Pass, markCut?: (features: Tensor) => Tensor): Tensor;
}

/** Records a layer that takes float32 `[batch, ...input]` to `[batch, outputs]`. */
export function traceNetwork(layer: MarkedLayer, input: readonly number[]): TracedNetwork {
  const [inference, training] = tracePasses(layer, input);
  const [inferenceOutput, trainingOutput] = [inference, training].map(({ nodes, outputs }) => nodes[outputs.y]);
  const outputs = inferenceOutput.shape[1];
  const fits = ({ dtype, shape }: GraphNode) => dtype === 'float32' && sameShape(shape, [BATCH, outputs]);
  if (typeof outputs !== 'number' || !fits(inferenceOutput) || !fits(trainingOutput)) {
    const found = fits(inferenceOutput) && typeof outputs === 'number' ? trainingOutput : inferenceOutput;
    throw inputError(
      `The model gives ${found.dtype}${formatShape(found.shape)}. It must give float32[batch, n]: a row of outputs for each example.`,
    );
  }
  const graphs = { training: serializeGraph(training), inference: serializeGraph(inference) };
  return {
    format: Object.values(graphs).some(({ steps }) => steps.some((step) => 'groups' in step)) ? 2 : 1,
    input: [...input],
    outputs,
    tensors: mapValues(layer.tensors, ({ dtype, shape, role }) => ({ dtype, shape: [...shape], role })),
    ...graphs,
  };
}

/** The graphs of an inference pass and of a training pass. */
function tracePasses(layer: MarkedLayer, input: readonly number[]): Graph[] {
  const inputs = { x: { dtype: 'float32', shape: [BATCH, ...input] }, seed: { dtype: 'int32', shape: [] } } as const;
  return [false, true].map((training) =>
    traceStep(layer.tensors, inputs, ({ x, seed }, trace) => {
      const marked: { cut?: Tensor } = {};
      const y = layer.forward(x, new Pass(trace, training ? seed : undefined), (features) => {
        // A step of its own, since tracing would merge a reshape at the cut with one after it.
        marked.cut = features.add(0);
        return marked.cut;
      });
      return { y, ...marked } as Traced;
    }),
  );
}

function serializeGraph({ nodes, outputs, updates, splices }: Graph): StoredGraph {
  if (splices.length > 0) throw inputError('A model that writes to a cache cannot be stored as a network.');
  if (nodes.length > MAX_STEPS)
    throw inputError(
      `The model takes ${nodes.length} operations, and a network holds at most ${MAX_STEPS}. If it is recurrent, shorten its sequences.`,
    );
  const cut = 'cut' in outputs && { cut: serializeCut(outputs.cut, nodes[outputs.cut]) };
  return { steps: nodes.map((node) => serializeNode(node, nodes)), output: outputs.y, updates, ...cut };
}

function serializeCut(step: number, { shape: [rows, ...shape] }: GraphNode): StoredGraph['cut'] {
  const hasRows = rows !== undefined && sameDim(rows, BATCH) && shape.every((dim) => typeof dim === 'number');
  return hasRows ? { step, shape } : { step };
}

function serializeDim(dim: Dim): StoredDim {
  if (typeof dim === 'number') return dim;
  if (String(dim.names) !== 'batch') throw inputError(`A network cannot have an axis of length ${formatDim(dim)}.`);
  return { batch: dim.factor };
}

function serializeNode({ op, args, dtype, shape }: GraphNode, nodes: Graph['nodes']): StoredStep {
  const of = [...args];
  const [a, b] = args.map((arg) => nodes[arg].shape);
  switch (op.kind) {
    case 'input':
      return { op: op.name === 'seed' ? 'seed' : 'input', of };
    case 'variable':
      return { op: 'tensor', of, name: op.name };
    case 'constant':
      return { op: 'constant', of, dtype, shape: [], values: [op.value] };
    case 'literal':
      return { op: 'constant', of, dtype, shape: resolveShape(shape, {}), values: [...op.values] };
    case 'length':
      return { op: 'length', of, length: serializeDim(op.dim) };
    case 'iota':
      return { op: 'iota', of, length: serializeDim(shape[0]) };
    case 'unary':
    case 'binary':
      return { op: op.f, of } as StoredStep;
    case 'where':
    case 'stopGradient':
    case 'logSoftmax':
    case 'gather':
      return { op: op.kind, of } as StoredStep;
    case 'cast':
      return { op: 'cast', of, dtype };
    case 'reshape':
    case 'broadcast':
    case 'uniform':
      return { op: op.kind, of, shape: shape.map(serializeDim) };
    case 'transpose':
      return { op: 'transpose', of, axes: [...op.order] };
    case 'reduce':
      return op.f === 'argmax' ? { op: 'argmax', of, axis: op.axes[0] } : { op: op.f, of, axes: [...op.axes] };
    case 'slice':
      return {
        op: 'slice',
        of,
        axis: op.axis,
        start: op.start,
        end: op.start + requireFixedDim(shape[op.axis], 'axis'),
      };
    case 'concat':
      return { op: 'concat', of, axis: op.axis };
    case 'matmul':
      return { op: 'matmul', of, transposeA: op.transposeA, transposeB: op.transposeB };
    case 'conv': {
      const { stride, padding } = op.window;
      const groups = countGroups(a, b);
      return { op: 'conv', of, stride, padding, ...(groups > 1 && { groups }) };
    }
    case 'convImageGradient': {
      const { stride, padding } = op.window;
      const [outputPadding] = countSkippedPixels(shape, op.window);
      return { op: 'convTranspose', of, stride, padding, outputPadding, groups: countGroups(shape, b) };
    }
    case 'pool':
      return { op: op.f === 'max' ? 'maxPool' : 'avgPool', of, ...op.window };
    default:
      throw inputError(`A model that uses "${op.kind}" cannot be stored as a network.`);
  }
}

/**
 * Validates a stored network and returns it as a layer. Its initial weights are all 0, so weights must come from
 * elsewhere.
 */
export function networkToLayer(unchecked: TracedNetwork): Layer {
  const parsed = tracedNetworkSchema.safeParse(unchecked);
  if (!parsed.success) {
    const [{ path, message }] = parsed.error.issues;
    throw invalidNetworkError(path.length > 0 ? `${path.join('.')}: ${message}` : message);
  }
  const network = parsed.data;
  for (const [name, { shape }] of Object.entries(network.tensors))
    if (countElements(shape) > MAX_TENSOR_ELEMENTS)
      throw invalidNetworkError(`"${name}" is too large, at ${formatShape(shape)}`);
  const layer: Layer = {
    tensors: mapValues(network.tensors, (spec) => ({ ...spec, initial: () => 0 })),
    forward(x, pass) {
      if (x.dtype !== 'float32' || !sameShape(x.shape.slice(1), network.input))
        throw inputError(
          `The model takes examples of float32${formatShape(network.input)}, and these are ${x.dtype}${formatShape(x.shape.slice(1))}.`,
        );
      return replay(network, x, pass);
    },
  };
  tracePasses(layer, network.input);
  return layer;
}

const invalidNetworkError = (problem: string) => inputError(`The model's network cannot be used: ${problem}.`);

function replay(network: TracedNetwork, x: Tensor, pass: Pass): Tensor {
  const mode = pass.seed ? 'training' : 'inference';
  const { steps, output, updates } = network[mode];
  const values: Tensor[] = [];
  const getValue = (position: number) => {
    if (position >= values.length) throw new RangeError(`step ${position} does not come before it`);
    return values[position];
  };
  // A network may touch only its own tensors, although the pass can reach other variables, such as an optimiser's.
  const requireOwnTensor = (name: string) => {
    if (!Object.hasOwn(network.tensors, name)) throw new RangeError(`there is no tensor "${name}"`);
    return name;
  };
  try {
    for (const step of steps) {
      const value =
        step.op === 'tensor' ? pass.get(requireOwnTensor(step.name)) : applyStep(step, step.of.map(getValue), x, pass);
      const elementCount = countElements(value.shape.map((dim) => (typeof dim === 'number' ? dim : dim.factor)));
      if (typeof x.shape[0] !== 'number' && elementCount / x.shape[0].factor > MAX_TENSOR_ELEMENTS)
        throw new RangeError(`${formatShape(value.shape)} is too large`);
      values.push(value);
    }
    for (const [name, position] of Object.entries(updates)) pass.set(requireOwnTensor(name), getValue(position));
    const y = getValue(output);
    if (y.dtype !== 'float32' || !sameShape(y.shape, [x.shape[0], network.outputs]))
      throw new RangeError(
        `it gives ${y.dtype}${formatShape(y.shape)}, not ${network.outputs} outputs for each example`,
      );
    return y;
  } catch (error) {
    const where = values.length < steps.length ? `step ${values.length}` : 'the end';
    throw invalidNetworkError(`at ${where} of its ${mode} graph, ${getErrorMessage(error)}`);
  }
}

function applyStep(
  step: Exclude<StoredStep, { op: 'tensor' }>,
  [a, b, c]: Tensor[],
  x: Tensor,
  { trace, seed }: Pass,
): Tensor {
  const resolveLength = (dim: StoredDim) => (typeof dim === 'number' ? dim : multiplyDims([dim.batch, x.shape[0]]));
  switch (step.op) {
    case 'input':
      return x;
    case 'seed':
      if (!seed) throw new RangeError('only training has a seed');
      return seed;
    case 'constant':
      return trace.literal(step.values, step.shape, step.dtype);
    case 'length':
    case 'iota':
      return trace[step.op](resolveLength(step.length));
    case 'uniform':
      return trace.uniform(step.shape.map(resolveLength), a);
    case 'where':
      return b.where(a, c);
    case 'cast':
      return a.cast(step.dtype);
    case 'reshape':
      return a.reshape(step.shape.map(resolveLength));
    case 'broadcast':
      return a.broadcastTo(step.shape.map(resolveLength));
    case 'transpose':
      return a.transpose(step.axes);
    case 'sum':
    case 'max':
      return a[step.op]({ axis: step.axes, keepDims: true });
    case 'argmax':
      return a.argmax(step.axis).reshape(a.shape.with(step.axis, 1));
    case 'slice':
      return a.slice(step.axis, step.start, step.end);
    case 'concat':
      return concat([a, b], step.axis);
    case 'matmul':
      return a.matmul(b, step);
    case 'conv':
      return conv2d(a, b.cast('float32'), step);
    case 'convTranspose':
      return convTranspose2d(a, b.cast('float32'), step);
    case 'maxPool':
      return maxPool2d(a, step.size, step);
    case 'avgPool':
      return avgPool2d(a, step.size, step);
    default:
      // These two need at least one axis, and `axis` throws on a scalar.
      if (step.op === 'logSoftmax' || step.op === 'gather') a.axis(0);
      // The schema admits no other names than those of these element-wise methods.
      return a[step.op](b);
  }
}
