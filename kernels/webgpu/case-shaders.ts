import { pickBy } from '../../shared/objects.js';
import type { ConformanceCase } from '../conformance/case.js';
import { listRunSizes, traceCase } from '../conformance/check-case.js';
import { FUSED_OPS } from './fused/lower.js';
import { planKernels } from './kernel-plan.js';
import type { NamedTuning } from './named-tunings.js';
import { classifySizes } from './size-class.js';
import type { KernelTuning } from './tuning.js';

type Cases = Readonly<Record<string, ConformanceCase>>;

/** The text of all the shaders that a case runs. */
export function writeCaseShaders(testCase: ConformanceCase, tuning: KernelTuning): string {
  const graph = traceCase(testCase, FUSED_OPS);
  const plans = listRunSizes(testCase).map((sizes) => planKernels(graph, tuning, classifySizes(sizes)));
  return plans.flatMap(({ kernels }) => kernels.map(({ source }) => source)).join('\n');
}

/** For each tuning, the cases whose shaders differ from those that they have under every tuning before it. */
export function selectNewCases(cases: Cases, tunings: readonly NamedTuning[]): Cases[] {
  const seen = new Set<string>();
  return tunings.map(({ tuning }) =>
    pickBy(cases, (testCase, name) => {
      const key = name + writeCaseShaders(testCase, tuning);
      const isNew = !seen.has(key);
      seen.add(key);
      return isNew;
    }),
  );
}
