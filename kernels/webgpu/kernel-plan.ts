import type { DType } from '../../shared/tensor/tensor.js';
import { type Graph, getResultNodes } from '../graph/ir.js';
import { type Dim, multiplyDims, type Sizes } from '../graph/shape.js';
import { lowerAttentionGradients } from './fused/attention.js';
import { lowerFusedOp } from './fused/lower.js';
import { planFusion } from './fusion.js';
import { lowerPrimitive } from './lower-primitive.js';
import { isAttentionGradient, isUploaded } from './materialization.js';
import { groupIntoDispatches } from './merging/dispatches.js';
import { extendEpilogues } from './merging/epilogues.js';
import { describeUsage } from './merging/part-usage.js';
import { fitsPrologue, inlinePrologues } from './merging/prologues.js';
import { type EmitTemporary, generateShader, type Kernel, type KernelBuilder, type KernelPart } from './shader.js';
import { simplify } from './simplify.js';
import { spliceKernel } from './splice.js';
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

/** Fuses a graph and generates its shaders. The plan is right for sizes up to those of `sizeClass`. */
export function planKernels(graph: Graph, tuning: KernelTuning, sizeClass: Sizes = {}): KernelPlan {
  const { parts, variables, results, kept, ...scope } = lowerGraph(graph, tuning, sizeClass);
  const dims = Object.values(graph.inputs).flatMap(({ shape }) => shape);
  const sizeNames = [...new Set(dims.flatMap((dim) => (typeof dim === 'number' ? [] : dim.names)))];
  const context = { ...scope, sizeNames, sizeClass };

  const usages = parts.map((part) => describeUsage(context, part));
  const merged = extendEpilogues(context, inlinePrologues(context, usages, kept, tuning));
  const kernels = groupIntoDispatches(context, merged).map((dispatch) => generateShader(context, dispatch));
  const written = new Set(kernels.flatMap(({ writes }) => writes));
  const temporaries = new Map([...scope.temporaries].filter(([slot]) => written.has(slot)));
  return { kernels, temporaries, variables, results, sizeNames };
}

/** The parts that compute a graph, in an order in which they could run one at a time, and the slots between them. */
function lowerGraph(original: Graph, tuning: KernelTuning, sizeClass: Sizes) {
  const { simplified: graph, sourceOf } = simplify(original);
  const { nodes } = graph;
  const { stored, order, producers, inPlace } = planFusion(graph, (node) => fitsPrologue(node, tuning, sizeClass));
  const oldValues = new Map(nodes.flatMap(({ op }, id) => (op.kind === 'variable' ? [[op.name, id] as const] : [])));
  const variables = new Map([...[...oldValues].map(([name, id]) => [id, name] as const), ...inPlace]);
  const aliases = new Map([...inPlace].map(([id, name]) => [id, oldValues.get(name) ?? id]));
  const buffers = new Map([...stored].map((id) => [id, nodes[id].dtype]));
  const temporaries = new Map(order.filter((id) => !inPlace.has(id)).map((id) => [id, multiplyDims(nodes[id].shape)]));

  const parts: KernelPart[] = [];
  const addTemporary = (dtype: DType, count: Dim) => {
    const slot = nodes.length + buffers.size;
    buffers.set(slot, dtype);
    temporaries.set(slot, count);
    return slot;
  };
  const emitterFor =
    (node: number): EmitTemporary =>
    (dtype, count, build) => {
      const slot = addTemporary(dtype, count);
      parts.push({ node, build, results: [slot], epilogue: [] });
      return slot;
    };

  const attentionGradients = order.filter((id) => isAttentionGradient(nodes[id]));
  for (const id of order) {
    if (isAttentionGradient(nodes[id])) {
      const siblings = attentionGradients.filter((other) => String(nodes[other].args) === String(nodes[id].args));
      if (id === siblings[0]) parts.push(...lowerAttentionGradients(graph, siblings, tuning, addTemporary));
      continue;
    }
    const node = producers.get(id) ?? id;
    const lower = nodes[node].op.kind === 'fused' ? lowerFusedOp : lowerPrimitive;
    const build = lower(graph, node, tuning, emitterFor(node), sizeClass);
    parts.push({ node, build, results: [node], epilogue: node === id ? [] : [id] });
  }

  const results = new Map<number, number>();
  for (const result of new Set([...Object.values(original.outputs), ...Object.values(original.updates)])) {
    const id = sourceOf(result);
    const count = multiplyDims(nodes[id].shape);
    const copy: KernelBuilder = (reader) =>
      perElementKernel(count, `put(i, ${reader(id)('i')});`, tuning.elementsPerThread);
    // A variable may be overwritten before it is copied, so one that is itself a result goes through a temporary.
    results.set(result, isUploaded(nodes[id]) ? emitterFor(id)(nodes[id].dtype, count, copy) : id);
  }
  // Last, so that every other part reads the variables as they were.
  for (const { variable, values, start } of original.splices) {
    const build: KernelBuilder = (reader) =>
      spliceKernel(nodes[variable].shape, nodes[values].shape, reader(sourceOf(values)), reader(start));
    parts.push({ node: values, build, results: [variable], epilogue: [] });
  }
  const kept = new Set([...getResultNodes(graph), ...results.values()]);
  return { nodes, buffers, aliases, temporaries, parts, variables, results, kept };
}
