// Every conformance case under every kernel variant that the adapter has, with the bounds trap.

import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { conformanceCases } from '../../kernels/conformance/all-cases.js';
import { checkCase } from '../../kernels/conformance/check-case.js';
import { requestAdapter } from '../../kernels/node/backends.js';
import { listCoveringTunings } from '../../kernels/webgpu/named-tunings.js';
import { hasWebGpu, openTrappedBackend } from '../support/engines.js';

const tuningNames = hasWebGpu ? listCoveringTunings(await requestAdapter()).map(({ name }) => name) : ['none'];

describe.runIf(hasWebGpu).each(tuningNames)('under %s', (tuningName) => {
  let backend: Awaited<ReturnType<typeof openTrappedBackend>>;
  beforeAll(async () => {
    backend = await openTrappedBackend(tuningName);
  });
  afterAll(() => backend.close());

  test.each(Object.entries(conformanceCases))('%s agrees with the reference', async (_, testCase) => {
    expect(await checkCase(backend, testCase)).toBeUndefined();
  });
});
