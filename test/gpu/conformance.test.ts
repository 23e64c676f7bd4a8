// Every conformance case under every kernel variant that the adapter has, with the bounds trap.

import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { conformanceCases } from '../../kernels/conformance/all-cases.js';
import { checkCase } from '../../kernels/conformance/check-case.js';
import { selectNewCases } from '../../kernels/webgpu/case-shaders.js';
import { hasWebGpu, listAdapterTunings, openTrappedBackend } from '../support/engines.js';

const tunings = await listAdapterTunings();
// A case is not run again under a tuning that gives it the same shaders.
const casesByTuning = selectNewCases(conformanceCases, tunings).map((cases, i) => [tunings[i].name, cases]);

test.runIf(hasWebGpu)('both portable tunings and some variants are checked', () => {
  expect(tunings.length).toBeGreaterThan(2);
});

describe.each(casesByTuning)('under %s', (tuningName, cases) => {
  let backend: Awaited<ReturnType<typeof openTrappedBackend>>;
  beforeAll(async () => {
    backend = await openTrappedBackend(tuningName);
  });
  afterAll(() => backend.close());

  test.each(Object.entries(cases))('%s agrees with the reference', async (_, testCase) => {
    expect(await checkCase(backend, testCase)).toBeUndefined();
  });
});
