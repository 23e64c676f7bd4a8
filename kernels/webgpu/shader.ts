import type { DType } from '../../shared/tensor/tensor.js';
import type { GraphNode } from '../graph/ir.js';
import type { Dim } from '../graph/shape.js';
import { type BufferReader, createBufferReader } from './buffer-reader.js';
import { elementExpression } from './elementwise.js';
import { type ElementReader, type KernelBody, scalarType, WORKGROUP_SIZE } from './wgsl.js';
import { appendHelpers } from './wgsl-helpers.js';

/** One dispatch. It binds the sizes at 0, the slot that it writes at 1, and then the slots that it reads. */
export interface Kernel extends Pick<KernelBody, 'groups'> {
  source: string;
  writes: number;
  reads: number[];
  /** The nodes that it was emitted for. */
  nodes: number[];
}

/** What all the shaders of a graph have in common. */
export interface ShaderScope {
  nodes: readonly GraphNode[];
  /** The type of each slot that has a buffer. */
  buffers: Map<number, DType>;
  /** The order of the fields in the uniform. */
  sizeNames: string[];
}

export interface KernelTarget {
  writes: number;
  /** If set, the body computes this node, and the written one is an expression of it. */
  producer?: number;
  /** A variable whose buffer is the one written. A shader may not bind a buffer twice. */
  overwrites?: number;
}

export type KernelBuilder = (reader: (slot: number) => ElementReader) => KernelBody;

/** Adds a kernel that writes a new temporary, and gives its slot. */
export type EmitTemporary = (dtype: DType, count: Dim, build: KernelBuilder) => number;

/** Names are local to the shader, so kernels that do the same thing get the same text and share a pipeline. */
export function generateShader(
  { nodes, buffers, sizeNames }: ShaderScope,
  target: KernelTarget,
  build: KernelBuilder,
): Omit<Kernel, 'nodes'> {
  const { writes, producer, overwrites } = target;
  const slotType = (slot: number) => scalarType(buffers.get(slot) ?? nodes[slot].dtype);
  const reads: number[] = [];
  const bufferReaders: BufferReader[] = [];
  const functions: string[] = [];
  const readersBySlot = new Map<number, ElementReader>();
  const inlineNode = (node: GraphNode) =>
    elementExpression(
      node,
      node.args.map((arg) => nodes[arg]),
      node.args.map(reader),
    );
  const defineReader = (slot: number): ElementReader => {
    if (slot === producer) return () => 'produced';
    if (slot === overwrites) return (index) => `out[${index}]`;
    const dtype = buffers.get(slot);
    if (dtype) {
      const buffer = createBufferReader(`in${reads.push(slot)}`, reads.length + 1, dtype, nodes[slot]);
      bufferReaders.push(buffer);
      return Object.assign((index: string) => buffer.element(index), { vector: buffer.vector });
    }
    if (['reshape', 'stopGradient'].includes(nodes[slot].op.kind)) return reader(nodes[slot].args[0]);
    const value = inlineNode(nodes[slot]);
    const name = `value${functions.length}`;
    functions.push(`fn ${name}(i: u32) -> ${slotType(slot)} { return ${value}; }`);
    return (index) => `${name}(${index})`;
  };
  const reader = (slot: number): ElementReader => {
    const read = readersBySlot.get(slot) ?? defineReader(slot);
    readersBySlot.set(slot, read);
    return read;
  };

  const { directives = [], builtins = [], declarations = '', main, threads = WORKGROUP_SIZE, groups } = build(reader);
  const put =
    producer === undefined
      ? `fn put(i: u32, value: ${slotType(writes)}) { out[i] = value; }`
      : `var<private> produced: ${slotType(producer)};
fn put(i: u32, value: ${slotType(producer)}) { produced = value; out[i] = ${inlineNode(nodes[writes])}; }`;
  const source = `${[...new Set(directives)].join('\n')}
struct Sizes { ${[...sizeNames.map((name) => `n_${name}`), 'unused'].map((field) => `${field}: u32`).join(', ')} }
@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read_write> out: array<${slotType(writes)}>;
${[...bufferReaders.map((each) => each.declare()), ...functions, put, declarations].join('\n')}
@compute @workgroup_size(${threads})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) lane: u32${builtins.map((each) => `, ${each}`).join('')}) {
  let group = id.y * grid.x + id.x;${main}
}`;
  return { source: appendHelpers(source), writes, reads, groups };
}
