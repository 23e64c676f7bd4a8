import { mapValues } from '../../shared/objects.js';
import type { DType } from '../../shared/tensor/tensor.js';
import type { Graph } from '../graph/ir.js';
import { type Dim, multiplyDims } from '../graph/shape.js';
import { elementExpression } from './elementwise.js';
import { planFusion } from './fusion.js';
import { chooseSplitCount, isGemmOp, toGemmProblem } from './gemm.js';
import { tiledGemmKernel } from './gemm-tiles.js';
import { isUploaded } from './materialization.js';
import { poolGradientKernel, poolKernel } from './pooling.js';
import { logSoftmaxKernel, reduceKernel, spliceKernel } from './reductions.js';
import { firstTermsKernel, nextTermsKernel, scatterAddKernel } from './scatter-add.js';
import { generateShader, type Kernel, type KernelBuilder, type KernelTarget } from './shader.js';
import type { KernelTuning } from './tuning.js';
import { perElementKernel } from './wgsl.js';

/** A graph as a list of kernels over slots. A slot is a value that lives in a buffer; most are numbered as their node. */
export interface KernelPlan {
  kernels: Kernel[];
  /** The number of elements in each slot that kernels write, other than variables. */
  temporaries: Map<number, Dim>;
  /** The slots that use a variable's buffer: its old value, and its new one if that is written in place. */
  variables: Map<number, string>;
  /** The slot in which each output and update ends up, by node. It is never a leaf of the graph. */
  results: Map<number, number>;
  /** The order of the fields in the uniform. */
  sizeNames: string[];
}

/** Adds a kernel that writes a new temporary, and gives its slot. */
type EmitTemporary = (dtype: DType, count: Dim, build: KernelBuilder) => number;

/** Chooses the kernel that computes a node, and first emits any helper kernels that it needs. */
function lowerNode({ nodes }: Graph, id: number, tuning: KernelTuning, emitTemporary: EmitTemporary): KernelBuilder {
  const node = nodes[id];
  const { op, shape } = node;
  const args = node.args.map((arg) => nodes[arg]);
  const count = multiplyDims(shape);
  if (isGemmOp(op)) {
    const splits = chooseSplitCount(toGemmProblem(op, shape, args, [String, String]), tuning);
    const tiles: KernelBuilder = (reader) =>
      tiledGemmKernel(toGemmProblem(op, shape, args, node.args.map(reader)), splits, tuning);
    if (splits === 1) return tiles;
    const partialSums = emitTemporary(node.dtype, multiplyDims([splits, count]), tiles);
    return (reader) =>
      reduceKernel({ kind: 'reduce', f: 'sum', axes: [0] }, [splits, count], reader(partialSums), tuning);
  }
  const [first, second] = node.args;
  switch (op.kind) {
    case 'reduce':
      return (reader) => reduceKernel(op, args[0].shape, reader(first), tuning);
    case 'logSoftmax':
      return (reader) => logSoftmaxKernel(shape, reader(first));
    case 'pool':
      return (reader) => poolKernel(op, args[0].shape, shape, reader(first));
    case 'poolGradient':
      return (reader) => poolGradientKernel(op, shape, args[0].shape, node.args.map(reader));
    case 'scatterAdd': {
      const rows = shape[0];
      const terms = args[1].shape[0];
      const heads = emitTemporary('int32', rows, (reader) => firstTermsKernel(rows, terms, reader(second)));
      const links = emitTemporary('int32', terms, (reader) => nextTermsKernel(terms, reader(second)));
      return (reader) => scatterAddKernel(shape, terms, [first, heads, links].map(reader));
    }
    default:
      return (reader) =>
        perElementKernel(
          count,
          `put(i, ${elementExpression(node, args, node.args.map(reader))});`,
          tuning.elementsPerThread,
        );
  }
}

/** Fuses a graph and generates the shader of each kernel. */
export function planKernels(graph: Graph, tuning: KernelTuning): KernelPlan {
  const { nodes } = graph;
  // A result that is only reshaped has the same bytes as its source.
  const skipReshape = (id: number) => (nodes[id].op.kind === 'reshape' ? nodes[id].args[0] : id);
  const [outputs, updates] = [graph.outputs, graph.updates].map((ids) => mapValues(ids, skipReshape));
  const { stored, order, producers, inPlace } = planFusion({ ...graph, outputs, updates });
  const dims = Object.values(graph.inputs).flatMap(({ shape }) => shape);
  const sizeNames = [...new Set(dims.flatMap((dim) => (typeof dim === 'number' ? [] : dim.names)))];
  const variableNodes = nodes.flatMap(({ op }, id) => (op.kind === 'variable' ? [[id, op.name] as const] : []));
  const variables = new Map([...variableNodes, ...inPlace]);
  const plan: KernelPlan = { kernels: [], temporaries: new Map(), variables, results: new Map(), sizeNames };

  const buffers = new Map([...stored].map((id) => [id, nodes[id].dtype]));
  const emit = (target: KernelTarget, count: Dim, build: KernelBuilder) => {
    plan.kernels.push(generateShader({ nodes, buffers, sizeNames }, target, build));
    if (!variables.has(target.writes)) plan.temporaries.set(target.writes, count);
  };
  const emitTemporary: EmitTemporary = (dtype, count, build) => {
    const writes = nodes.length + buffers.size;
    buffers.set(writes, dtype);
    emit({ writes }, count, build);
    return writes;
  };

  for (const writes of order) {
    const producer = producers.get(writes);
    const overwrites = variableNodes.find(([, name]) => name === inPlace.get(writes))?.[0];
    const build = lowerNode(graph, producer ?? writes, tuning, emitTemporary);
    emit({ writes, producer, overwrites }, multiplyDims(nodes[writes].shape), build);
  }
  for (const result of new Set([...Object.values(graph.outputs), ...Object.values(graph.updates)])) {
    const id = skipReshape(result);
    const count = multiplyDims(nodes[id].shape);
    const copy: KernelBuilder = (reader) =>
      perElementKernel(count, `put(i, ${reader(id)('i')});`, tuning.elementsPerThread);
    // A variable may be overwritten before it is copied, so one that is itself a result goes through a temporary.
    plan.results.set(result, isUploaded(nodes[id]) ? emitTemporary(nodes[id].dtype, count, copy) : id);
  }
  // Last, so that every other kernel has read the variables as they were.
  for (const { variable, values, start } of graph.splices) {
    emit({ writes: variable }, 0, (reader) =>
      spliceKernel(nodes[variable].shape, nodes[values].shape, reader(values), reader(start)),
    );
  }
  return plan;
}
