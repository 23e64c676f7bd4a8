import { delimiter, dirname } from 'node:path';
import { type Errand, type Lost, type Outcome, peerScript, runPeer } from './errand.js';
import { peerPython } from './peer-python.js';

/** Later releases have moved the SuperLink from gRPC to HTTP. */
const VERSION = '1.30.0';
const RUNTIMES = { classic: 'start_server', superlink: 'SuperLink' };
const SERVER = /flower_classic\.py server|flower-superlink|flwr-serverapp|plugin-type serverapp/;
const OFFLINE = {
  FLWR_TELEMETRY_ENABLED: '0',
  FLWR_DISABLE_UPDATE_CHECK: '1',
};

export interface Race {
  msOf(outcome: Outcome): number;
  /** For the second runtime, which is stopped once it cannot beat the first. */
  slowerThan(ms: number): Lost;
}

/** Runs both of Flower's gRPC runtimes, and gives the faster. */
export async function fasterFlower(errand: Errand, { msOf, slowerThan }: Race) {
  const python = peerPython('flwr', VERSION);
  const env = { ...OFFLINE, PATH: dirname(python) + delimiter + process.env.PATH };
  const run = async (runtime: keyof typeof RUNTIMES, lost?: Lost) => ({
    name: `Flower ${VERSION} (${RUNTIMES[runtime]})`,
    outcome: await runPeer([python, peerScript('flower_launch.py'), runtime], errand, { env, server: SERVER, lost }),
  });
  const first = await run('classic');
  const ms = msOf(first.outcome as Outcome);
  const second = await run('superlink', slowerThan(ms));
  const [faster, slower] = second.outcome && msOf(second.outcome) < ms ? [second, first] : [first, second];
  const note = slower.outcome
    ? `${slower.name} took ${(msOf(slower.outcome) / 1000).toFixed(1)} s.`
    : `${slower.name} was stopped once it was the slower.`;
  return { name: faster.name, outcome: faster.outcome as Outcome, note };
}
