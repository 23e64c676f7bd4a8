// What `npm run bench -- gpu` prints. docs/webgpu.md describes it for users.

export const REPORT_FORMAT = 1;

export const BENCHMARK_NAMES = ['mlp', 'lenet', 'gpt', 'matmul', 'decoding'] as const;
export type BenchmarkName = (typeof BENCHMARK_NAMES)[number];

export interface AdapterReport {
  readonly description: string;
  readonly software: boolean;
  readonly subgroupSizes: readonly (number | undefined)[];
  readonly maxBindingBytes: number;
  readonly features: readonly string[];
  /** Those under which the conformance cases run. */
  readonly tunings: readonly string[];
}

/** What a back end says of itself after its first use of the adapter, and how long that took. */
export interface SelfTestReport {
  readonly result?: string;
  readonly tuning?: string;
  readonly summary?: string;
  readonly ms: number;
}

export interface KernelReport {
  /** Its operation and the shapes of its operands. */
  readonly kernel: string;
  readonly dispatches: number;
  readonly ms: number;
}

/** All but `peakBytes` are for one step, or one token. */
export interface BenchmarkReport {
  readonly ms: number;
  readonly torchMs?: number;
  readonly dispatches: number;
  readonly peakBytes: number;
  /** Slowest first. Left out if the adapter has no timestamp queries. */
  readonly kernels?: readonly KernelReport[];
}

export interface ConformanceReport {
  readonly passed: number;
  /** The cases that were not run, because their shaders are the same as under an earlier tuning. */
  readonly repeated: number;
  /** What went wrong, by case. */
  readonly failures: Readonly<Record<string, string>>;
}

/** Each part of the run sends some of this, and the sections are merged key by key. */
export interface Findings {
  readonly adapter?: AdapterReport;
  /** By precision. */
  readonly selfTest?: Readonly<Record<string, SelfTestReport>>;
  /** By tuning. */
  readonly conformance?: Readonly<Record<string, ConformanceReport>>;
  readonly benchmarks?: Readonly<Record<string, BenchmarkReport>>;
  readonly torch?: { readonly version: string } | { readonly notRun: string };
  /** PyTorch's time over Covey's. */
  readonly ratios?: Readonly<Record<string, number>>;
  /** What could not be finished, and why. */
  readonly errors?: Readonly<Record<string, string>>;
}

export function mergeFindings(old: Findings, added: Findings): Findings {
  const sections = Object.keys(added) as (keyof Findings)[];
  return {
    ...old,
    ...Object.fromEntries(sections.map((section) => [section, { ...old[section], ...added[section] }])),
  };
}
