// Sampling in two kernels. The first summarises each chunk of a row's logits. The second finds a draw's chunk from the
// summaries, and then its class within that chunk. So no thread walks a whole vocabulary.
import type { GraphNode } from '../../graph/ir.js';
import { DRAW_FIELDS } from '../../graph/sampling.js';
import { type Dim, multiplyDims, requireFixedDim } from '../../graph/shape.js';
import type { EmitTemporary, KernelBuilder } from '../shader.js';
import type { KernelTuning } from '../tuning.js';
import { type ElementReader, type KernelBody, LOWEST_F32, u32, WORKGROUP_SIZE } from '../wgsl.js';
import { createWorkgroupReducer } from '../workgroup-reduce.js';

const CLASSES_PER_THREAD = 16;
const CHUNK = WORKGROUP_SIZE * CLASSES_PER_THREAD;

/**
 * A chunk's largest logit and that one's class. Then, with d the difference of a logit from the largest, the sums of exp(d)
 * and of d exp(d).
 */
const SUMMARY = ['largest', 'best', 'mass', 'moment'] as const;

interface Logits {
  readonly rows: Dim;
  readonly classes: number;
  readonly chunks: number;
}

function summaryKernel({ rows, classes, chunks }: Logits, logits: ElementReader, tuning: KernelTuning): KernelBody {
  const reducer = createWorkgroupReducer(tuning, { across: 1, slices: WORKGROUP_SIZE });
  const eachClass = `for (var j = first + lane; j < min(first + ${CHUNK}u, ${classes}u); j += ${WORKGROUP_SIZE}u)`;
  const logit = logits(`row * ${classes}u + j`);
  const main = `
  let row = group / ${chunks}u;
  if (row >= ${u32(rows)}) { return; }
  let first = group % ${chunks}u * ${CHUNK}u;
  var ownLargest = ${LOWEST_F32};
  var ownBest = first;
  ${eachClass} { let value = ${logit}; if (value > ownLargest) { ownLargest = value; ownBest = j; } }
  let largest = ${reducer.reduce('Max', 'f32', 'ownLargest')};
  let best = f32(${reducer.reduce('Min', 'u32', `select(${classes - 1}u, ownBest, ownLargest == largest)`)});
  var sums = vec2f();
  ${eachClass} { let difference = ${logit} - largest; sums += exp(difference) * vec2f(1.0, difference); }
  let mass = ${reducer.reduce('Add', 'f32', 'sums.x')};
  let moment = ${reducer.reduce('Add', 'f32', 'sums.y')};
  if (lane == 0u) { ${SUMMARY.map((name, i) => `put(group * ${SUMMARY.length}u + ${i}u, ${name});`).join(' ')} }`;
  return { ...reducer.declare(), main, groups: (length) => length(rows) * chunks };
}

/**
 * Sets `place` to the first `j` in a range at which the running sum of `mass` reaches `remaining`, and takes the masses before
 * it off that. If rounding leaves the sum short, it is the last that has any mass.
 */
const findPlace = (place: string, begin: string, end: string, mass: string) => `
  var ${place} = ${begin};
  var ${place}Mass = 0.0;
  for (var j = ${begin}; j < ${end}; j++) {
    let mass = ${mass};
    if (mass > 0.0) {
      remaining -= ${place}Mass;
      ${place} = j;
      ${place}Mass = mass;
      if (mass >= remaining) { break; }
    }
  }`;

function drawKernel({ rows, classes, chunks }: Logits, draws: Dim, reads: readonly ElementReader[]): KernelBody {
  const [logits, drawRows, uniforms, summaries] = reads;
  const summary = (name: (typeof SUMMARY)[number]) =>
    summaries(`(row * ${chunks}u + j) * ${SUMMARY.length}u + ${SUMMARY.indexOf(name)}u`);
  const logit = (index: string) => logits(`row * ${classes}u + ${index}`);
  const classMass = `exp(${logit('j')} - largest)`;
  const runOf = (thread: string) => {
    const begin = `chunk * ${CHUNK}u + ${thread} * ${CLASSES_PER_THREAD}u`;
    return [begin, `min(${begin} + ${CLASSES_PER_THREAD}u, ${classes}u)`] as const;
  };
  const [ownBegin, ownEnd] = runOf('lane');
  const results = {
    class: 'f32(drawn)',
    logProb: `${logit('drawn')} - largest - log(total)`,
    entropy: 'log(total) - moment / total',
  };
  return {
    declarations: `var<workgroup> runMasses: array<f32, ${WORKGROUP_SIZE}>;`,
    main: `
  if (group >= ${u32(draws)}) { return; }
  let row = min(u32(${drawRows('group')}), ${u32(rows)} - 1u);
  var largest = ${LOWEST_F32};
  var best = 0u;
  for (var j = 0u; j < ${chunks}u; j++) {
    if (${summary('largest')} > largest) { largest = ${summary('largest')}; best = u32(${summary('best')}); }
  }
  var total = 0.0;
  var moment = 0.0;
  for (var j = 0u; j < ${chunks}u; j++) {
    let shift = ${summary('largest')} - largest;
    total += exp(shift) * ${summary('mass')};
    moment += exp(shift) * (${summary('moment')} + shift * ${summary('mass')});
  }
  let variate = ${uniforms('group')};
  var remaining = variate * total;${findPlace('chunk', '0u', `${chunks}u`, `exp(${summary('largest')} - largest) * ${summary('mass')}`)}
  var runMass = 0.0;
  for (var j = ${ownBegin}; j < ${ownEnd}; j++) { runMass += ${classMass}; }
  runMasses[lane] = runMass;
  workgroupBarrier();
  if (lane > 0u) { return; }${findPlace('thread', '0u', `${WORKGROUP_SIZE}u`, 'runMasses[j]')}${findPlace('sampled', ...runOf('thread'), classMass)}
  let drawn = select(sampled, best, variate < 0.0);
  ${DRAW_FIELDS.map((name, i) => `put(group * ${DRAW_FIELDS.length}u + ${i}u, ${results[name]});`).join('\n  ')}`,
    groups: (length) => length(draws),
  };
}

export function lowerSample(
  nodes: readonly GraphNode[],
  { args, shape }: GraphNode,
  tuning: KernelTuning,
  emitTemporary: EmitTemporary,
): KernelBuilder {
  const [rows, width] = nodes[args[0]].shape;
  const classes = requireFixedDim(width, 'The axis of classes');
  const logits = { rows, classes, chunks: Math.ceil(classes / CHUNK) };
  const summaries = emitTemporary('float32', multiplyDims([rows, logits.chunks, SUMMARY.length]), (reader) =>
    summaryKernel(logits, reader(args[0]), tuning),
  );
  return (reader) => drawKernel(logits, shape[0], [...args, summaries].map(reader));
}
