import { range } from '../../shared/math.js';
import { MAX_THREADS } from './limits.js';
import type { KernelTuning } from './tuning.js';
import { type KernelBody, WORKGROUP_SIZE } from './wgsl.js';

/**
 * A workgroup computes `across` results, and `slices` threads share the terms of each. Both are powers of 2. Thread
 * `lane` has slice `lane / across` of result `lane % across`.
 */
export interface ThreadLayout {
  readonly across: number;
  readonly slices: number;
}

/** Only kernels with equal workgroups can share a dispatch, so the usual size serves until a thread has this many terms. */
const MAX_TERMS_PER_THREAD = 128;

/** The layout for `across` results of `terms` terms each. */
export function chooseSlices(terms: number, across: number): ThreadLayout {
  const threads = terms * across > WORKGROUP_SIZE * MAX_TERMS_PER_THREAD ? MAX_THREADS : WORKGROUP_SIZE;
  return { across, slices: threads / across };
}

const operations = {
  Add: (a: string, b: string) => `${a} + ${b}`,
  Max: (a: string, b: string) => `max(${a}, ${b})`,
  Min: (a: string, b: string) => `min(${a}, ${b})`,
};
type ReduceOperation = keyof typeof operations;

const combine = (operation: ReduceOperation, a: string, b: string): string => operations[operation](a, b);

/** How many values a thread combines between two barriers. */
const TREE_RADIX = 8;

function treeReduction(operation: ReduceOperation, partials: string, { across, slices }: ThreadLayout): string {
  const rounds: string[] = [];
  for (let remaining = slices; remaining > 1; remaining /= TREE_RADIX) {
    const radix = Math.min(remaining, TREE_RADIX);
    const threads = (remaining / radix) * across;
    const terms = range(radix).map((j) => `${partials}[lane + ${j * threads}u]`);
    rounds.push(`
  if (lane < ${threads}u) { ${partials}[lane] = ${terms.reduce((a, b) => combine(operation, a, b))}; }
  workgroupBarrier();`);
  }
  return `
  ${partials}[lane] = value;
  workgroupBarrier();${rounds.join('')}
  let total = ${partials}[lane % ${across}u];`;
}

/** The subgroups may have any size, and any of the workgroup's threads. */
const subgroupReduction = (operation: ReduceOperation, partials: string) => `
  let partial = subgroup${operation}(value);
  if (subgroupElect()) { ${partials}[subgroup] = partial; }
  workgroupBarrier();
  var total = ${partials}[0];
  for (var j = 1u; j < subgroups; j++) { total = ${combine(operation, 'total', `${partials}[j]`)}; }`;

export interface WorkgroupReducer {
  /** An expression that combines `value` over the slices of each result, in a fixed order. Every thread must reach it. */
  reduce(operation: ReduceOperation, type: 'f32' | 'u32' | 'vec4f', value: string): string;
  /** What the kernel needs for the `reduce` calls so far. */
  declare(): Required<Pick<KernelBody, 'declarations' | 'directives' | 'builtins' | 'threads'>>;
}

export function createWorkgroupReducer(tuning: KernelTuning, layout: ThreadLayout): WorkgroupReducer {
  const threads = layout.across * layout.slices;
  const usesSubgroups = tuning.reduction === 'subgroups' && layout.across === 1;
  const parameters = usesSubgroups ? ['subgroup', 'subgroups'] : ['lane'];
  const declarations = new Set<string>();
  return {
    reduce(operation, type, value) {
      if (layout.slices === 1) return value;
      const partials = `partials_${type}`;
      const name = `reduce${operation}_${type}`;
      const body = usesSubgroups ? subgroupReduction(operation, partials) : treeReduction(operation, partials, layout);
      declarations.add(`var<workgroup> ${partials}: array<${type}, ${threads}>;`);
      // The last barrier lets the next call use the same memory.
      declarations.add(`fn ${name}(value: ${type}, ${parameters.map((each) => `${each}: u32`)}) -> ${type} {${body}
  workgroupBarrier();
  return total;
}`);
      return `${name}(${value}, ${parameters})`;
    },
    declare: () => ({
      threads,
      declarations: [...declarations].join('\n'),
      directives: usesSubgroups ? ['enable subgroups;'] : [],
      builtins: usesSubgroups ? ['@builtin(subgroup_id) subgroup: u32', '@builtin(num_subgroups) subgroups: u32'] : [],
    }),
  };
}
