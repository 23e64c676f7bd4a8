import { range } from '../../../shared/math.js';
import { type Dim, multiplyDims } from '../../graph/shape.js';
import type { KernelTuning } from '../tuning.js';
import { type KernelBody, SOFTWARE_LANES, u32, unroll, WORKGROUP_SIZE } from '../wgsl.js';
import { type AttentionShape, declareRowNumbers } from './head-rows.js';

/** WGSL for vector `vector` of row `n`, in the head that `batch` and `head` name. */
export type RowLoad = (n: string, vector: string) => string;

/**
 * One pass of FlashAttention (Dao et al., 2022). A thread keeps row `own` of one side, the queries or the keys, in registers,
 * and the rows `other` of the other side stream past it. No score is ever stored.
 */
export interface AttentionPass {
  readonly declarations: string;
  readonly ownRows: Dim;
  /** One or two operands. `dots[i]` is the product of the own row of the i-th with the streamed row of the i-th. */
  readonly own: readonly RowLoad[];
  readonly streamed: readonly [RowLoad, RowLoad];
  /** Sets `begin` and `end` of the streamed rows, from the workgroup's rows `first` to `last`. It may declare more. */
  readonly setup: string;
  /** Runs for each streamed row. */
  readonly step: string;
  /** A sum's next value, from its last one and from the same columns of the two streamed rows. */
  readonly sums: readonly {
    next(sum: string, streamed: readonly string[]): string;
    /** Writes `total`, which is the sum's vector number `vector`. */
    readonly store: string;
  }[];
  /** Runs once for each own row, at the end. */
  readonly finish?: string;
}

/** The most vectors of each operand that a thread of a GPU keeps. A wider row is shared by several threads. */
const MAX_VECTORS = 8;
const MAX_STAGED_BYTES = 12288;

interface PassLayout {
  readonly threads: number;
  /** How many threads share an own row. Each takes every `slices`-th vector. */
  readonly slices: number;
  /** How many vectors of a row a thread takes. */
  readonly vectors: number;
}

/** For a software adapter: the threads of a vector all read the same streamed row, which is cheap, and need no barrier. */
function streamDirectly(pass: AttentionPass, { vectors }: PassLayout) {
  const loads = pass.streamed.map((load, i) =>
    unroll(vectors, (v) => `let streamed${i}_${v} = ${load('other', `${v}u`)};`),
  );
  const streamed = (operand: number, v: number) => `streamed${operand}_${v}`;
  return {
    declarations: '',
    main: `
  for (var other = begin; other < end; other++) {
    ${loads.join('\n    ')}
    let dots = ${multiplyRows(pass, vectors, streamed)};${accumulate(pass, vectors, streamed)}
  }`,
  };
}

/** For a GPU: blocks of streamed rows are staged in workgroup memory, through which a row's threads also add up their dots. */
function streamInBlocks(pass: AttentionPass, { threads, slices, vectors }: PassLayout) {
  const rowVectors = slices * vectors;
  const bytesPerRow = 2 * 16 * rowVectors + (slices > 1 ? 8 * threads : 0);
  const block = Math.min(16, 2 ** Math.floor(Math.log2(MAX_STAGED_BYTES / bytesPerRow)));
  const streamed = (operand: number, v: number) => `block${operand}[n * ${rowVectors}u + ${v * slices}u + slice]`;
  const ownDots = multiplyRows(pass, vectors, streamed);
  const sharedDots = range(slices).map((i) => `partialDots[n * ${threads}u + lane - slice + ${i}u]`);
  const shareDots = `
    for (var n = 0u; n < count; n++) { partialDots[n * ${threads}u + lane] = ${ownDots}; }
    workgroupBarrier();`;
  const stage = (load: RowLoad, i: number) =>
    `block${i}[slot] = ${load(`base + slot / ${rowVectors}u`, `slot % ${rowVectors}u`)};`;
  return {
    declarations: `
${unroll(2, (i) => `var<workgroup> block${i}: array<vec4f, ${block * rowVectors}>;`)}
${slices > 1 ? `var<workgroup> partialDots: array<vec2f, ${block * threads}>;` : ''}`,
    main: `
  for (var base = begin; base < end; base += ${block}u) {
    let count = min(end - base, ${block}u);
    for (var slot = lane; slot < count * ${rowVectors}u; slot += ${threads}u) { ${pass.streamed.map(stage).join(' ')} }
    workgroupBarrier();${slices > 1 ? shareDots : ''}
    for (var n = 0u; n < count; n++) {
    let other = base + n;
    let dots = ${slices > 1 ? sharedDots.join(' + ') : ownDots};${accumulate(pass, vectors, streamed)}
    }
    workgroupBarrier();
  }`,
  };
}

type StreamedVector = (operand: number, v: number) => string;

function multiplyRows({ own }: AttentionPass, vectors: number, streamed: StreamedVector): string {
  const products = (operand: number) => range(vectors).map((v) => `own${operand}_${v} * ${streamed(operand, v)}`);
  return `vec2f(${own.map((_, operand) => `dot(${products(operand).join(' + ')}, vec4f(1.0))`)})`;
}

function accumulate({ step, sums }: AttentionPass, vectors: number, streamed: StreamedVector): string {
  const updates = sums.map(({ next }, i) =>
    unroll(vectors, (v) => `sum${i}_${v} = ${next(`sum${i}_${v}`, [streamed(0, v), streamed(1, v)])};`),
  );
  return `${step}\n    ${updates.join('\n    ')}`;
}

export function attentionPassKernel(
  shape: AttentionShape,
  pass: AttentionPass,
  { usesSharedMemory }: KernelTuning,
): KernelBody {
  const rowVectors = Math.ceil(shape.width / 4);
  const slices = usesSharedMemory ? 2 ** Math.max(0, Math.ceil(Math.log2(rowVectors / MAX_VECTORS))) : 1;
  const vectors = Math.ceil(rowVectors / slices);
  const threads = usesSharedMemory ? WORKGROUP_SIZE : SOFTWARE_LANES;
  const tileRows = threads / slices;
  const heads = multiplyDims([shape.batch, shape.keyValueHeads]);
  const stream = (usesSharedMemory ? streamInBlocks : streamDirectly)(pass, { threads, slices, vectors });
  const loadOwn = (load: RowLoad, i: number) =>
    unroll(vectors, (v) => `let own${i}_${v} = ${load('own', `${v * slices}u + slice`)};`);
  const store = (sum: AttentionPass['sums'][number], i: number) => `
  var totals${i} = array(${range(vectors).map((v) => `sum${i}_${v}`)});
  for (var vector = slice; vector < ${rowVectors}u; vector += ${slices}u) {
    let total = totals${i}[vector / ${slices}u];
    ${sum.store}
  }`;
  return {
    threads,
    declarations: declareRowNumbers(shape) + pass.declarations + stream.declarations,
    // Threads past the last row must reach the barriers, so they repeat that row and store nothing.
    main: `
  let tiles = (${u32(pass.ownRows)} + ${tileRows - 1}u) / ${tileRows}u;
  if (group / tiles >= ${u32(heads)}) { return; }
  let batch = group / tiles / ${shape.keyValueHeads}u;
  let head = group / tiles % ${shape.keyValueHeads}u;
  let first = group % tiles * ${tileRows}u;
  let last = min(first + ${tileRows}u, ${u32(pass.ownRows)}) - 1u;
  let own = min(first + lane / ${slices}u, last);
  let slice = lane % ${slices}u;
  ${pass.own.map(loadOwn).join('\n    ')}
  ${pass.sums.map((_, i) => unroll(vectors, (v) => `var sum${i}_${v} = vec4f();`)).join('\n    ')}
  ${pass.setup}${stream.main}
  if (first + lane / ${slices}u > last) { return; }${pass.sums.map(store).join('')}
  if (slice == 0u) { ${pass.finish ?? ''} }`,
    groups: (length) => Math.ceil(length(pass.ownRows) / tileRows) * length(heads),
  };
}
