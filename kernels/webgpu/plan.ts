import { mapValues } from '../../shared/records.js';
import { type Graph, isLeaf, type Node, readersOf } from '../graph/ir.js';
import { type Dim, product } from '../graph/shape.js';
import { expression, HELPERS, isExpression, isView } from './expressions.js';
import { asProduct, splitsFor, tiledProduct } from './matmul.js';
import { pool, poolGradient } from './pooling.js';
import { logSoftmax, reduce, scatterAdd, splice } from './reductions.js';
import { type KernelBody, perElement, type Read, scalarType, THREADS, u32 } from './wgsl.js';

/** One dispatch. It binds the sizes at 0, the slot that it writes at 1, and then the slots that it reads. */
export interface Kernel extends Pick<KernelBody, 'groups'> {
  source: string;
  writes: number;
  reads: number[];
}

/** A graph as a list of kernels over slots. A slot is a value that lives in a buffer; most are numbered as their node. */
export interface Plan {
  kernels: Kernel[];
  /** The number of elements in each slot that is not a leaf of the graph. */
  temporaries: Map<number, Dim>;
  /** The slot in which each output and update ends up, by node. It is always a temporary. */
  results: Map<number, number>;
  /** The order of the fields in the uniform. */
  sizeNames: string[];
}

/** WebGPU guarantees 8 storage buffers to a shader. One is written. */
const MAX_READS = 7;
/** Bounds the size of a fused shader, and with it the time to compile it. */
const MAX_FUSED = 48;

/** These read each operand once, so arithmetic fused into them is not repeated. */
const readsOnce = ({ op }: Node) => op.kind === 'reduce';

const isUploaded = ({ op }: Node) => isLeaf(op) || op.kind === 'literal';

/** Decides which nodes get a buffer. Every other node is computed inside the kernels that read it. */
function chooseStored(graph: Graph): Set<number> {
  const { nodes } = graph;
  const readers = readersOf(graph);
  const stored = new Set<number>();
  const fusedInto = (id: number, found = new Set<number>()): Set<number> => {
    for (const arg of nodes[id].args) {
      if (found.has(arg)) continue;
      found.add(arg);
      if (!stored.has(arg)) fusedInto(arg, found);
    }
    return found;
  };
  /** How many times the elements of a node would be computed if it were fused. */
  const uses = (id: number): number => {
    const weigh = (reader: number) => {
      if (reader < 0) return Infinity;
      const node = nodes[reader];
      if (!isExpression(node) && !readsOnce(node)) return Infinity;
      if (
        ['binary', 'where', 'broadcast'].includes(node.op.kind) &&
        u32(product(node.shape)) !== u32(product(nodes[id].shape))
      )
        return Infinity;
      return isView(node) && !readers[reader].includes(-1) ? uses(reader) : 1;
    };
    return readers[id].reduce((sum, reader) => sum + weigh(reader), 0);
  };

  for (const [id, node] of nodes.entries()) {
    if (!isExpression(node) || readers[id].includes(-1) || (!isView(node) && uses(id) > 1)) stored.add(id);
    for (const arg of node.args.toSorted((a, b) => fusedInto(b).size - fusedInto(a).size)) {
      const fused = [...fusedInto(id)];
      if (fused.length > MAX_FUSED || fused.filter((each) => stored.has(each)).length > MAX_READS) stored.add(arg);
    }
  }
  return stored;
}

export function planKernels(graph: Graph): Plan {
  const { nodes } = graph;
  // A result that is only reshaped has the same bytes as its source.
  const sourceOf = (id: number) => (nodes[id].op.kind === 'reshape' ? nodes[id].args[0] : id);
  const [outputs, updates] = [graph.outputs, graph.updates].map((ids) => mapValues(ids, sourceOf));
  const stored = chooseStored({ ...graph, outputs, updates });
  const dims = Object.values(graph.inputs).flatMap(({ shape }) => shape);
  const sizeNames = [...new Set(dims.flatMap((dim) => (typeof dim === 'number' ? [] : dim.names)))];
  const plan: Plan = { kernels: [], temporaries: new Map(), results: new Map(), sizeNames };
  let spareSlot = nodes.length;

  /** Names are local to the shader, so kernels that do the same thing get the same text and share a pipeline. */
  const emit = (writes: number, { dtype }: Node, count: Dim, build: (reader: (slot: number) => Read) => KernelBody) => {
    const reads: number[] = [];
    const functions: string[] = [];
    const known = new Map<number, Read>();
    const define = (slot: number): Read => {
      const node: Node | undefined = nodes[slot];
      const type = scalarType(node?.dtype ?? dtype);
      if (!node || stored.has(slot)) {
        const name = `in${reads.push(slot)}`;
        functions.push(`@group(0) @binding(${reads.length + 1}) var<storage, read> ${name}: array<${type}>;`);
        return (index) => `${name}[${index}]`;
      }
      const value = expression(
        node,
        node.args.map((arg) => nodes[arg]),
        node.args.map(reader),
      );
      const name = `value${functions.length}`;
      functions.push(`fn ${name}(i: u32) -> ${type} { return ${value}; }`);
      return (index) => `${name}(${index})`;
    };
    const reader = (slot: number): Read => {
      const read = known.get(slot) ?? define(slot);
      known.set(slot, read);
      return read;
    };
    const { declarations = '', main, groups } = build(reader);
    const source = `
struct Sizes { ${[...sizeNames.map((name) => `n_${name}`), 'unused'].map((field) => `${field}: u32`).join(', ')} }
@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read_write> out: array<${scalarType(dtype)}>;
${[HELPERS, ...functions, declarations].join('\n')}
@compute @workgroup_size(${THREADS})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) lane: u32) {
  let group = id.y * grid.x + id.x;${main}
}`;
    plan.kernels.push({ source, writes, reads, groups });
    if (nodes[writes]?.op.kind !== 'variable') plan.temporaries.set(writes, count);
  };

  const lower = (id: number, node: Node) => {
    const { op, shape } = node;
    const args = node.args.map((arg) => nodes[arg]);
    const count = product(shape);
    const kernel = (build: (reads: Read[]) => KernelBody) =>
      emit(id, node, count, (reader) => build(node.args.map(reader)));
    switch (op.kind) {
      case 'reduce':
        return kernel(([read]) => reduce(op, args[0].shape, shape, read));
      case 'logSoftmax':
        return kernel(([read]) => logSoftmax(shape, read));
      case 'scatterAdd':
        return kernel((reads) => scatterAdd(shape, args[1].shape[0], reads));
      case 'pool':
        return kernel(([read]) => pool(op, args[0].shape, shape, read));
      case 'poolGradient':
        return kernel((reads) => poolGradient(op, shape, args[0].shape, reads));
      case 'matmul':
      case 'conv':
      case 'convImageGradient':
      case 'convFilterGradient': {
        const splits = splitsFor(asProduct(op, shape, args, [String, String]));
        if (splits === 1) return kernel((reads) => tiledProduct(asProduct(op, shape, args, reads), 1));
        const parts = spareSlot++;
        emit(parts, node, product([splits, count]), (reader) =>
          tiledProduct(asProduct(op, shape, args, node.args.map(reader)), splits),
        );
        return emit(id, node, count, (reader) =>
          reduce({ kind: 'reduce', f: 'sum', axes: [0] }, [splits, count], [1, count], reader(parts)),
        );
      }
      default:
        return kernel((reads) => perElement(count, `out[i] = ${expression(node, args, reads)};`));
    }
  };

  for (const [id, node] of nodes.entries()) if (stored.has(id) && !isUploaded(node)) lower(id, node);
  for (const result of new Set([...Object.values(graph.outputs), ...Object.values(graph.updates)])) {
    const id = sourceOf(result);
    // A variable may be overwritten before it is copied, so one that is itself a result goes through a temporary.
    const slot = isUploaded(nodes[id]) ? spareSlot++ : id;
    const count = product(nodes[id].shape);
    if (slot !== id) emit(slot, nodes[id], count, (reader) => perElement(count, `out[i] = ${reader(id)('i')};`));
    plan.results.set(result, slot);
  }
  // Last, so that every other kernel has read the variables as they were.
  for (const { variable, values, start } of graph.splices) {
    emit(variable, nodes[variable], 0, (reader) =>
      splice(nodes[variable].shape, nodes[values].shape, reader(values), reader(start)),
    );
  }
  return plan;
}

/** Gives each temporary a buffer, reusing those whose last reader has run. Returns the buffers' lengths too. */
export function assignBuffers(
  plan: Plan,
  lengthOf: (dim: Dim) => number,
): { bufferOf: Map<number, number>; lengths: number[] } {
  const lastRead = new Map(plan.kernels.flatMap(({ reads }, turn) => reads.map((slot) => [slot, turn] as const)));
  for (const slot of plan.results.values()) lastRead.delete(slot);
  const bufferOf = new Map<number, number>();
  const lengths: number[] = [];
  const free = new Set<number>();
  for (const [turn, { writes, reads }] of plan.kernels.entries()) {
    const count = plan.temporaries.get(writes);
    if (count === undefined) continue;
    const length = lengthOf(count);
    const [tightest] = [...free].filter((buffer) => lengths[buffer] >= length).sort((a, b) => lengths[a] - lengths[b]);
    free.delete(tightest);
    bufferOf.set(writes, tightest ?? lengths.push(length) - 1);
    for (const slot of reads) {
      const buffer = bufferOf.get(slot);
      if (buffer !== undefined && lastRead.get(slot) === turn) free.add(buffer);
    }
  }
  return { bufferOf, lengths };
}
