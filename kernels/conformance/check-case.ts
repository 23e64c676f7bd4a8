import { getErrorMessage } from '../../shared/errors.js';
import { memoize } from '../../shared/memoize.js';
import { mapValues } from '../../shared/objects.js';
import { describeSpec, float32, type HostTensor, sameSpec, type Tensors } from '../../shared/tensor/tensor.js';
import type { Backend } from '../backend.js';
import type { FusedOpName } from '../graph/fused-ops.js';
import type { Graph } from '../graph/ir.js';
import { resolveShape, type Shape, type Sizes } from '../graph/shape.js';
import { traceStep } from '../graph/trace.js';
import { createReferenceBackend } from '../reference/backend.js';
import type { ConformanceCase } from './case.js';
import { randomFrozenTensor, randomTensor, readRandomFile } from './random-tensors.js';

const DEFAULT_SIZES = [
  { n: 19, t: 5 },
  { n: 2, t: 1 },
];
const DEFAULT_TOLERANCE = 1e-4;
/** For a back end that rounds the operands of products to f16, which has 11 bits. */
const F16_TOLERANCE = 5e-3;

const PROGRAM = 0;
const STORE = 1;

export const listRunSizes = ({ sizes = DEFAULT_SIZES }: ConformanceCase): readonly Sizes[] => sizes;

export function traceCase(
  { inputs = {}, variables = {}, frozen = {}, body }: ConformanceCase,
  fusedOps?: readonly FusedOpName[],
): Graph {
  const toType = (shape: Shape) => ({ dtype: 'float32' as const, shape });
  const frozenTensors = mapValues(frozen, (spec, name) => randomFrozenTensor(name, spec));
  return traceStep({ ...mapValues(variables, toType), ...frozenTensors }, mapValues(inputs, toType), body, fusedOps);
}

/**
 * Loads a case's step and variables during `work`. The back end must read mapped tensors with `readRandomFile`, and no
 * engine may be using it.
 */
async function withLoadedCase<T>(
  backend: Backend,
  testCase: ConformanceCase,
  work: (loaded: { run(sizes: Sizes): Promise<Tensors>; read(names: string[]): Promise<Tensors> }) => Promise<T>,
): Promise<T> {
  const { inputs = {}, variables = {}, mapInput = (value) => value } = testCase;
  const makeInputs = (sizes: Sizes) =>
    mapValues(inputs, (shape, name) => {
      const tensor = randomTensor(resolveShape(shape, sizes), name, sizes.n ?? 0);
      return float32(Float32Array.from(tensor.data, mapInput), tensor.shape);
    });
  try {
    await backend.compile(PROGRAM, traceCase(testCase, backend.fusedOps));
    await backend.write(
      STORE,
      mapValues(variables, (shape, name) => randomTensor(shape, name)),
    );
    return await work({
      run: (sizes) => backend.run(PROGRAM, STORE, makeInputs(sizes)),
      read: (names) => backend.read(STORE, names),
    });
  } finally {
    await backend.release(STORE);
    await backend.release(PROGRAM);
  }
}

/** The outputs of each run, and then the variables. */
export const runCase = (backend: Backend, testCase: ConformanceCase): Promise<Tensors[]> =>
  withLoadedCase(backend, testCase, async ({ run, read }) => {
    const results: Tensors[] = [];
    for (const sizes of listRunSizes(testCase)) results.push(await run(sizes));
    return [...results, await read(Object.keys(testCase.variables ?? {}))];
  });

const getKnownAnswers = memoize((testCase: ConformanceCase) =>
  runCase(createReferenceBackend(readRandomFile), testCase),
);

function describeDifference(actual: HostTensor, expected: HostTensor, tolerance: number): string | undefined {
  if (!sameSpec(actual, expected)) return `is ${describeSpec(actual)}, not ${describeSpec(expected)}`;
  let scale = 1;
  for (const value of expected.data) if (Number.isFinite(value)) scale = Math.max(scale, Math.abs(value));
  const isClose = (value: number, i: number) =>
    Object.is(value, actual.data[i]) || Math.abs(value - actual.data[i]) <= tolerance * scale;
  const wrong = expected.data.findIndex((value, i) => !isClose(value, i));
  if (wrong < 0) return undefined;
  return `has ${actual.data[wrong].toPrecision(6)} at index ${wrong}, not ${expected.data[wrong].toPrecision(6)}`;
}

/** Runs a case, and describes the first wrong result, if there is one. Throws what the back end throws. */
export async function findWrongResult(backend: Backend, testCase: ConformanceCase): Promise<string | undefined> {
  const tolerance = Math.max(testCase.tolerance ?? DEFAULT_TOLERANCE, backend.info.f16 ? F16_TOLERANCE : 0);
  const knownAnswers = await getKnownAnswers(testCase);
  const results = await runCase(backend, testCase);
  for (const [run, tensors] of knownAnswers.entries()) {
    for (const [name, expected] of Object.entries(tensors)) {
      const difference = describeDifference(results[run][name], expected, tolerance);
      if (difference) return `"${name}" ${difference}`;
    }
  }
  return undefined;
}

/** Runs a case, and says what went wrong, if anything did. */
export const checkCase = (backend: Backend, testCase: ConformanceCase): Promise<string | undefined> =>
  findWrongResult(backend, testCase).catch(getErrorMessage);
