import { mapValues } from '../../shared/objects.js';
import type { Graph } from '../graph/ir.js';
import { type Dim, multiplyDims, type Sizes } from '../graph/shape.js';
import { lowerFusedOp } from './fused/lower.js';
import { planFusion } from './fusion.js';
import { lowerPrimitive } from './lower-primitive.js';
import { isUploaded } from './materialization.js';
import { spliceKernel } from './reductions.js';
import { type EmitTemporary, generateShader, type Kernel, type KernelBuilder, type KernelTarget } from './shader.js';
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

/** Fuses a graph and generates the shader of each kernel. */
export function planKernels(graph: Graph, tuning: KernelTuning, sizeClass: Sizes = {}): KernelPlan {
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
  let current = 0;
  const emit = (target: KernelTarget, count: Dim, build: KernelBuilder) => {
    plan.kernels.push({ ...generateShader({ nodes, buffers, sizeNames }, target, build), nodes: [current] });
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
    const id = producer ?? writes;
    current = id;
    const lower = nodes[id].op.kind === 'fused' ? lowerFusedOp : lowerPrimitive;
    const build = lower(graph, id, tuning, emitTemporary, sizeClass);
    emit({ writes, producer, overwrites }, multiplyDims(nodes[writes].shape), build);
  }
  for (const result of new Set([...Object.values(graph.outputs), ...Object.values(graph.updates)])) {
    const id = skipReshape(result);
    current = id;
    const count = multiplyDims(nodes[id].shape);
    const copy: KernelBuilder = (reader) =>
      perElementKernel(count, `put(i, ${reader(id)('i')});`, tuning.elementsPerThread);
    // A variable may be overwritten before it is copied, so one that is itself a result goes through a temporary.
    plan.results.set(result, isUploaded(nodes[id]) ? emitTemporary(nodes[id].dtype, count, copy) : id);
  }
  // Last, so that every other kernel has read the variables as they were.
  for (const { variable, values, start } of graph.splices) {
    current = values;
    emit({ writes: variable }, 0, (reader) =>
      spliceKernel(nodes[variable].shape, nodes[values].shape, reader(values), reader(start)),
    );
  }
  return plan;
}
