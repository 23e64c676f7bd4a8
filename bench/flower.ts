import { delimiter, dirname } from 'node:path';
import {
  type BaselineInput,
  type BenchmarkRun,
  baselineScriptPath,
  type EarlyStopCheck,
  runBaseline,
} from './framework-runs.js';
import { ensureBaselinePython } from './python.js';

/** Later releases have moved the SuperLink from gRPC to HTTP. */
const VERSION = '1.30.0';
const RUNTIMES = { classic: 'start_server', superlink: 'SuperLink' };
const SERVER_COMMAND = /flower_classic\.py server|flower-superlink|flwr-serverapp|plugin-type serverapp/;
export const FLOWER_OFFLINE_ENV = {
  FLWR_TELEMETRY_ENABLED: '0',
  FLWR_DISABLE_UPDATE_CHECK: '1',
};

export interface RuntimeComparison {
  measureMs(outcome: BenchmarkRun): number;
  /** Builds the check that stops the second runtime once it cannot beat the first one's time. */
  slowerThan(ms: number): EarlyStopCheck;
}

/** A Python that has Flower and `extraPackages`, and the environment in which Flower reports to nobody. */
export function ensureFlower(extraPackages: readonly string[] = []) {
  const python = ensureBaselinePython('flwr', VERSION, extraPackages);
  return {
    name: `Flower ${VERSION}`,
    python,
    env: { ...FLOWER_OFFLINE_ENV, PATH: dirname(python) + delimiter + process.env.PATH },
  };
}

/** Runs both of Flower's gRPC runtimes, and returns the result of the faster. */
export async function runFasterFlower(input: BaselineInput, { measureMs, slowerThan }: RuntimeComparison) {
  const { python, env } = ensureFlower();
  const runOn = async (runtime: keyof typeof RUNTIMES, stopEarly?: EarlyStopCheck) => ({
    name: `Flower ${VERSION} (${RUNTIMES[runtime]})`,
    outcome: await runBaseline([python, baselineScriptPath('flower_launch.py'), runtime], input, {
      env,
      server: SERVER_COMMAND,
      stopEarly,
    }),
  });
  const first = await runOn('classic');
  const ms = measureMs(first.outcome as BenchmarkRun);
  const second = await runOn('superlink', slowerThan(ms));
  const [faster, slower] = second.outcome && measureMs(second.outcome) < ms ? [second, first] : [first, second];
  const note = slower.outcome
    ? `${slower.name} took ${(measureMs(slower.outcome) / 1000).toFixed(1)} s.`
    : `${slower.name} was stopped once it was the slower.`;
  return { name: faster.name, outcome: faster.outcome as BenchmarkRun, note };
}
