import { mapValues } from '../../shared/records.js';
import type { DType } from '../../shared/tensor.js';
import type { Graph } from '../graph/ir.js';
import { type Dim, product } from '../graph/shape.js';
import { expression } from './expressions.js';
import { fuse } from './fusion.js';
import { pool, poolGradient } from './pooling.js';
import { asProduct, isProduct, splitsFor } from './products.js';
import { logSoftmax, reduce, splice } from './reductions.js';
import { firstTerms, nextTerms, scatterAdd } from './scatter.js';
import { type Build, type Kernel, type Target, writeShader } from './shader.js';
import { isUploaded } from './storing.js';
import { tiledProduct } from './tiles.js';
import type { Tuning } from './tuning.js';
import { perElement } from './wgsl.js';

/** A graph as a list of kernels over slots. A slot is a value that lives in a buffer; most are numbered as their node. */
export interface Plan {
  kernels: Kernel[];
  /** The number of elements in each slot that kernels write, other than variables. */
  temporaries: Map<number, Dim>;
  /** The slots that lie in a variable's buffer: its old value, and its new one if that is written in place. */
  variables: Map<number, string>;
  /** The slot in which each output and update ends up, by node. It is never a leaf of the graph. */
  results: Map<number, number>;
  /** The order of the fields in the uniform. */
  sizeNames: string[];
}

/** Adds a kernel that writes a new temporary, and gives its slot. */
type Prepare = (dtype: DType, count: Dim, build: Build) => number;

/** The kernel that computes a node, after any others that it needs. */
function lower({ nodes }: Graph, id: number, tuning: Tuning, prepare: Prepare): Build {
  const node = nodes[id];
  const { op, shape } = node;
  const args = node.args.map((arg) => nodes[arg]);
  const count = product(shape);
  if (isProduct(op)) {
    const splits = splitsFor(asProduct(op, shape, args, [String, String]), tuning);
    const tiles: Build = (reader) => tiledProduct(asProduct(op, shape, args, node.args.map(reader)), splits, tuning);
    if (splits === 1) return tiles;
    const parts = prepare(node.dtype, product([splits, count]), tiles);
    return (reader) => reduce({ kind: 'reduce', f: 'sum', axes: [0] }, [splits, count], reader(parts), tuning);
  }
  const [first, second] = node.args;
  switch (op.kind) {
    case 'reduce':
      return (reader) => reduce(op, args[0].shape, reader(first), tuning);
    case 'logSoftmax':
      return (reader) => logSoftmax(shape, reader(first));
    case 'pool':
      return (reader) => pool(op, args[0].shape, shape, reader(first));
    case 'poolGradient':
      return (reader) => poolGradient(op, shape, args[0].shape, node.args.map(reader));
    case 'scatterAdd': {
      const rows = shape[0];
      const terms = args[1].shape[0];
      const heads = prepare('int32', rows, (reader) => firstTerms(rows, terms, reader(second)));
      const links = prepare('int32', terms, (reader) => nextTerms(terms, reader(second)));
      return (reader) => scatterAdd(shape, terms, [first, heads, links].map(reader));
    }
    default:
      return (reader) =>
        perElement(count, `put(i, ${expression(node, args, node.args.map(reader))});`, tuning.elementsPerThread);
  }
}

export function planKernels(graph: Graph, tuning: Tuning): Plan {
  const { nodes } = graph;
  // A result that is only reshaped has the same bytes as its source.
  const sourceOf = (id: number) => (nodes[id].op.kind === 'reshape' ? nodes[id].args[0] : id);
  const [outputs, updates] = [graph.outputs, graph.updates].map((ids) => mapValues(ids, sourceOf));
  const { stored, order, producers, inPlace } = fuse({ ...graph, outputs, updates });
  const dims = Object.values(graph.inputs).flatMap(({ shape }) => shape);
  const sizeNames = [...new Set(dims.flatMap((dim) => (typeof dim === 'number' ? [] : dim.names)))];
  const olds = nodes.flatMap(({ op }, id) => (op.kind === 'variable' ? [[id, op.name] as const] : []));
  const variables = new Map([...olds, ...inPlace]);
  const plan: Plan = { kernels: [], temporaries: new Map(), variables, results: new Map(), sizeNames };

  const buffers = new Map([...stored].map((id) => [id, nodes[id].dtype]));
  const emit = (target: Target, count: Dim, build: Build) => {
    plan.kernels.push(writeShader({ nodes, buffers, sizeNames }, target, build));
    if (!variables.has(target.writes)) plan.temporaries.set(target.writes, count);
  };
  const prepare: Prepare = (dtype, count, build) => {
    const writes = nodes.length + buffers.size;
    buffers.set(writes, dtype);
    emit({ writes }, count, build);
    return writes;
  };

  for (const writes of order) {
    const producer = producers.get(writes);
    const overwrites = olds.find(([, name]) => name === inPlace.get(writes))?.[0];
    const build = lower(graph, producer ?? writes, tuning, prepare);
    emit({ writes, producer, overwrites }, product(nodes[writes].shape), build);
  }
  for (const result of new Set([...Object.values(graph.outputs), ...Object.values(graph.updates)])) {
    const id = sourceOf(result);
    const count = product(nodes[id].shape);
    const copy: Build = (reader) => perElement(count, `put(i, ${reader(id)('i')});`, tuning.elementsPerThread);
    // A variable may be overwritten before it is copied, so one that is itself a result goes through a temporary.
    plan.results.set(result, isUploaded(nodes[id]) ? prepare(nodes[id].dtype, count, copy) : id);
  }
  // Last, so that every other kernel has read the variables as they were.
  for (const { variable, values, start } of graph.splices) {
    emit({ writes: variable }, 0, (reader) =>
      splice(nodes[variable].shape, nodes[values].shape, reader(values), reader(start)),
    );
  }
  return plan;
}
