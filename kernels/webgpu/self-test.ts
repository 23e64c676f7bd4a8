import { sha256 } from '../../shared/digest.js';
import { getErrorMessage } from '../../shared/errors.js';
import { pickBy } from '../../shared/objects.js';
import { conformanceCases } from '../conformance/all-cases.js';
import type { ConformanceCase } from '../conformance/case.js';
import { findWrongResult } from '../conformance/check-case.js';
import { readRandomFile } from '../conformance/random-tensors.js';
import { writeCaseShaders } from './case-shaders.js';
import { OutOfMemoryError } from './gpu-context.js';
import { withLargestTiles } from './named-tunings.js';
import type { GpuSession } from './session.js';
import { createSessionBackend } from './session-backend.js';
import type { KernelTuning } from './tuning.js';

const selfTestCases = pickBy(conformanceCases, ({ selfTest }) => selfTest === true);

/** Throws the error again if it says nothing about the kernels, as a full GPU does. */
export function describeFault(error: unknown): string {
  if (error instanceof OutOfMemoryError) throw error;
  return getErrorMessage(error);
}

/** One case under one tuning. */
interface Check {
  readonly name: string;
  readonly testCase: ConformanceCase;
  readonly tuning: KernelTuning;
  /** The text of all its shaders. */
  readonly shaders: string;
}

/** Checks a device's kernels against the reference back end's answers to a few small cases. */
export class SelfTest {
  /** The shaders of the checks that have passed. Most cases have the same ones under most tunings. */
  readonly #passed = new Set<string>();
  readonly #checks = new Map<string, Check[]>();

  constructor(
    private readonly session: GpuSession,
    private readonly cases: Readonly<Record<string, ConformanceCase>> = selfTestCases,
  ) {}

  /** Changes whenever a shader that `findFault` runs does, so that a cached result is not taken for other kernels. */
  digest(tuning: KernelTuning): Promise<string> {
    return sha256(JSON.stringify(this.#listChecks(tuning).map(({ shaders }) => shaders)));
  }

  /** Describes the first case that fails, if one does. */
  async findFault(tuning: KernelTuning): Promise<string | undefined> {
    for (const check of this.#listChecks(tuning)) {
      if (this.#passed.has(check.shaders)) continue;
      const backend = createSessionBackend(this.session, check.tuning, readRandomFile, { device: 'self-test' });
      const fault = await findWrongResult(backend, check.testCase)
        .catch(describeFault)
        .finally(() => backend.close());
      if (fault) return `in the case "${check.name}", ${fault}`;
      this.#passed.add(check.shaders);
    }
    return undefined;
  }

  #listChecks(tuning: KernelTuning): Check[] {
    const key = JSON.stringify(tuning);
    const tunings = tuning.usesSharedMemory ? [tuning, withLargestTiles(tuning)] : [tuning];
    const checks =
      this.#checks.get(key) ??
      Object.entries(this.cases).flatMap(([name, testCase]) =>
        tunings.map((each) => ({ name, testCase, tuning: each, shaders: writeCaseShaders(testCase, each) })),
      );
    this.#checks.set(key, checks);
    return checks;
  }
}
