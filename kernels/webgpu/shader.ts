import { range } from '../../shared/math.js';
import type { DType } from '../../shared/tensor/tensor.js';
import type { GraphNode } from '../graph/ir.js';
import type { Dim } from '../graph/shape.js';
import { type BufferReader, createBufferReader } from './buffer-reader.js';
import { elementExpression, vectorReader } from './elementwise.js';
import { type ElementReader, type KernelBody, scalarType, WORKGROUP_SIZE } from './wgsl.js';
import { appendHelpers } from './wgsl-helpers.js';

/** One dispatch. It binds the sizes at 0, then the slots that it writes, and then those that it only reads. */
export interface Kernel extends Pick<KernelBody, 'groups'> {
  source: string;
  writes: number[];
  reads: number[];
  /** The nodes that it was emitted for. */
  nodes: number[];
}

/** What all the shaders of a graph have in common. */
export interface ShaderScope {
  nodes: readonly GraphNode[];
  /** The type of each slot that has a buffer. */
  buffers: Map<number, DType>;
  /** For a new value that is written over a variable, the slot of the old one. A shader may not bind a buffer twice. */
  aliases: Map<number, number>;
  /** The order of the fields in the uniform. */
  sizeNames: string[];
}

/** `threads` is given if the workgroup's size is already decided. A body whose threads work alone may ignore it. */
export type KernelBuilder = (reader: (slot: number) => ElementReader, threads?: number) => KernelBody;

/** Adds a kernel that writes a new temporary, and gives its slot. */
export type EmitTemporary = (dtype: DType, count: Dim, build: KernelBuilder) => number;

/** One kernel body and what it writes. Several may share a dispatch. */
export interface KernelPart {
  /** The node that it was emitted for. */
  readonly node: number;
  readonly build: KernelBuilder;
  /** The slots whose values the body passes to `put`, and then to `put2`. The first has no buffer if only the epilogue reads it. */
  readonly results: readonly number[];
  /** Element-wise nodes that `put` also computes and stores, each from the values before it at the same index. */
  readonly epilogue: readonly number[];
}

/** A part that every workgroup runs for itself before the others, with its result in workgroup memory. */
export interface Prologue extends KernelPart {
  /** At least the number of its elements, and of its workgroups. */
  readonly capacity: { readonly elements: number; readonly groups: number };
}

/** Parts that do not depend on each other, and the prologues that they read. */
export interface MergedKernel {
  readonly parts: readonly KernelPart[];
  readonly prologues: readonly Prologue[];
  /** By default, what the first part asks for. */
  readonly threads?: number;
}

export const getWrittenSlots = ({ buffers }: ShaderScope, { results, epilogue }: KernelPart): number[] =>
  [...results, ...epilogue].filter((slot) => buffers.has(slot));

/** Where a shader keeps the slots that it reads and writes. */
class ShaderMemory {
  readonly writes: number[];
  readonly reads: number[] = [];
  /** The arrays that the shader writes, by slot. */
  readonly #arrays = new Map<number, string>();
  readonly #bufferReaders = new Map<number, BufferReader>();
  readonly #declarations: string[] = [];

  constructor(
    private readonly scope: ShaderScope,
    { parts, prologues }: MergedKernel,
  ) {
    this.writes = parts.flatMap((part) => getWrittenSlots(scope, part));
    for (const [i, slot] of this.writes.entries()) {
      this.#arrays.set(slot, `out${i}`).set(scope.aliases.get(slot) ?? slot, `out${i}`);
      this.#declarations.push(
        `@group(0) @binding(${i + 1}) var<storage, read_write> out${i}: array<${this.typeOf(slot)}>;`,
      );
    }
    for (const [i, prologue] of prologues.entries()) {
      const [slot] = getWrittenSlots(scope, prologue);
      this.#arrays.set(slot, `local${i}`);
      this.#declarations.push(`var<workgroup> local${i}: array<${this.typeOf(slot)}, ${prologue.capacity.elements}>;`);
    }
  }

  typeOf(slot: number): string {
    return scalarType(this.scope.buffers.get(slot) ?? this.scope.nodes[slot].dtype);
  }

  /** A statement that stores `value` at index `i`, if the slot has a buffer. */
  store(slot: number, value: string): string {
    return this.scope.buffers.has(slot) ? `${this.#arrays.get(slot)}[i] = ${value};` : '';
  }

  /** Binds the slot's buffer if need be. Gives nothing if it has none. */
  reader(slot: number): ElementReader | undefined {
    const array = this.#arrays.get(slot);
    if (array) return (index) => `${array}[${index}]`;
    const dtype = this.scope.buffers.get(slot);
    if (!dtype) return undefined;
    const buffer = this.#bufferReaders.get(slot) ?? this.#bind(slot, dtype);
    return Object.assign((index: string) => buffer.element(index), { vector: buffer.vector });
  }

  declare(): string {
    return [...this.#declarations, ...[...this.#bufferReaders.values()].map((buffer) => buffer.declare())].join('\n');
  }

  #bind(slot: number, dtype: DType): BufferReader {
    const number = this.reads.push(slot);
    const buffer = createBufferReader(`in${number}`, this.writes.length + number, dtype, this.scope.nodes[slot]);
    this.#bufferReaders.set(slot, buffer);
    return buffer;
  }
}

/** The functions of one part, with its body as `run`. */
function generatePart({ nodes }: ShaderScope, memory: ShaderMemory, part: KernelPart, threads?: number) {
  const [result, ...otherResults] = part.results;
  const functions: string[] = [];
  const readers = new Map<number, ElementReader>();
  const inlineNode = (node: GraphNode) =>
    elementExpression(
      node,
      node.args.map((arg) => nodes[arg]),
      node.args.map(reader),
    );
  const defineReader = (slot: number): ElementReader => {
    const node = nodes[slot];
    if (node.op.kind === 'reshape' || node.op.kind === 'stopGradient') return reader(node.args[0]);
    const value = inlineNode(node);
    const name = `value${functions.length}`;
    functions.push(`fn ${name}(i: u32) -> ${memory.typeOf(slot)} { return ${value}; }`);
    const vector = vectorReader(
      node,
      node.args.map((arg) => nodes[arg]),
      node.args.map(reader),
    );
    return Object.assign((index: string) => `${name}(${index})`, { vector });
  };
  const reader = (slot: number): ElementReader => {
    const read = readers.get(slot) ?? memory.reader(slot) ?? defineReader(slot);
    readers.set(slot, read);
    return read;
  };
  const body = part.build(reader, threads);

  const statements = [result, ...part.epilogue].map((slot, i) => {
    const value = i === 0 ? 'value' : inlineNode(nodes[slot]);
    functions.push(`var<private> computed${i}: ${memory.typeOf(slot)};`);
    readers.set(slot, () => `computed${i}`);
    return `computed${i} = ${value}; ${memory.store(slot, `computed${i}`)}`;
  });
  functions.push(
    `fn put(i: u32, value: ${memory.typeOf(result)}) { ${statements.join(' ')} }`,
    ...otherResults.map(
      (slot, i) => `fn put${i + 2}(i: u32, value: ${memory.typeOf(slot)}) { ${memory.store(slot, 'value')} }`,
    ),
  );
  const builtins = (body.builtins ?? []).map((builtin) => builtin.replace(/@builtin\(\w+\)\s*/, ''));
  const parameters = ['group: u32', 'lane: u32', ...builtins];
  return {
    body,
    source: [...functions, body.declarations ?? '', `fn run(${parameters.join(', ')}) {${body.main}\n}`].join('\n'),
    builtinNames: builtins.map((builtin) => builtin.split(':')[0]),
  };
}

/** Gives every name that `source` declares at module scope a suffix, so that parts can be written without regard to each other. */
function addSuffix(source: string, suffix: string): string {
  const declarations = source.matchAll(/\b(?:fn|const|alias|struct|var<(?:workgroup|private)>) (\w+)/g);
  const names = new Set([...declarations].map(([, name]) => name));
  return source.replace(/(?<![.\w])[a-zA-Z]\w*/g, (name) => (names.has(name) ? name + suffix : name));
}

/** What a part needs when it has a dispatch to itself. */
export function inspectPart(scope: ShaderScope, part: KernelPart): { body: KernelBody; reads: number[] } {
  const memory = new ShaderMemory(scope, { parts: [part], prologues: [] });
  return { body: generatePart(scope, memory, part).body, reads: memory.reads };
}

/**
 * The parts take turns among the workgroups, so the shader need not know how many each has. Names are local to the shader,
 * so kernels that do the same thing get the same text and share a pipeline.
 */
export function generateShader(scope: ShaderScope, dispatch: MergedKernel): Kernel {
  const { parts, prologues } = dispatch;
  const memory = new ShaderMemory(scope, dispatch);
  const generated = [...parts, ...prologues].map((part, i) =>
    generatePart(scope, memory, part, i < parts.length ? undefined : dispatch.threads),
  );
  const bodies = generated.map(({ body }) => body);
  const threadsOf = (i: number) => bodies[i].threads ?? WORKGROUP_SIZE;
  const threads = dispatch.threads ?? threadsOf(0);
  /** A part that was written for another size of workgroup has threads that work alone, so they are numbered afresh. */
  const call = (i: number, group: string) => {
    const thread = `(${group} * ${threads}u + lane)`;
    const place =
      threadsOf(i) === threads ? [group, 'lane'] : [`${thread} / ${threadsOf(i)}u`, `${thread} % ${threadsOf(i)}u`];
    return `run_${i}(${[...place, ...generated[i].builtinNames].join(', ')});`;
  };
  const countGroups = (i: number, ownGroups: number) => Math.ceil((ownGroups * threadsOf(i)) / threads);

  const prologueCalls = prologues.map(({ capacity }, p) => {
    const i = parts.length + p;
    return `for (var turn = 0u; turn < ${countGroups(i, capacity.groups)}u; turn++) { ${call(i, 'turn')} }\n  workgroupBarrier();`;
  });
  const partCalls = range(parts.length).map((i) =>
    parts.length === 1
      ? call(i, 'group')
      : `if (group % ${parts.length}u == ${i}u) { ${call(i, `group / ${parts.length}u`)} }`,
  );
  const collect = (key: 'directives' | 'builtins') => [...new Set(bodies.flatMap((body) => body[key] ?? []))];
  const parameters = [
    '@builtin(workgroup_id) id: vec3u',
    '@builtin(num_workgroups) grid: vec3u',
    '@builtin(local_invocation_index) lane: u32',
    ...collect('builtins'),
  ];
  const source = `${collect('directives').join('\n')}
struct Sizes { ${[...scope.sizeNames.map((name) => `n_${name}`), 'unused'].map((field) => `${field}: u32`).join(', ')} }
@group(0) @binding(0) var<uniform> sizes: Sizes;
${memory.declare()}
${generated.map((each, i) => addSuffix(each.source, `_${i}`)).join('\n')}
@compute @workgroup_size(${threads})
fn main(${parameters.join(', ')}) {
  let group = id.y * grid.x + id.x;
  ${[...prologueCalls, ...partCalls].join('\n  ')}
}`;
  return {
    source: appendHelpers(source),
    writes: memory.writes,
    reads: memory.reads,
    nodes: parts.map(({ node }) => node),
    groups: (length) => parts.length * Math.max(...parts.map((_, i) => countGroups(i, bodies[i].groups(length)))),
  };
}
