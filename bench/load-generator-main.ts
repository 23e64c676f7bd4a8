import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createGrpcTransport } from '../client/node/grpc-transport.js';
import { runClients } from '../client/runtime/connection.js';
import { Participant } from '../client/runtime/participant.js';
import { signIn } from '../client/transport/sign-in.js';
import type { Transport } from '../client/transport/transport.js';
import type { Dataset } from '../datasets/rows.js';
import { computeStatistics } from '../datasets/statistics.js';
import { resolveJob } from '../jobs/resolve.js';
import { Engine } from '../kernels/engine.js';
import { openCpuBackend } from '../kernels/node/backends.js';
import { sleep } from '../shared/async/abort.js';
import { secureRandomHex } from '../shared/digest.js';
import { loadPopulation } from '../simulations/client-datasets.js';
import { readCpuSeconds, readMegabytes } from './procfs.js';
import { nullStore, type RoundLine, startServerProcess } from './server-process.js';

// The load generator of the `connections` benchmark. It starts a real server, and runs thousands of real clients in
// this process, each with its own key and TLS connections. It prints its measurements as one line of JSON.

const folder = process.argv[2];
const ROUNDS_PER_PHASE = 10;
const QUIET_MS = 10_000;
/** Limits the first connections only. Reconnections all happen at once. */
const MAX_CONCURRENT_ENROLMENTS = 200;
const rawJob = JSON.parse(readFileSync(join(folder, 'job.json'), 'utf8'));
const { job } = await resolveJob(rawJob);
const { clients } = await loadPopulation(job);

let presentCount = 0;
const rounds: RoundLine[] = [];
const endlessJob = { ...rawJob, rounds: 'forever', data: { ...rawJob.data, path: undefined } };
const server = await startServerProcess(folder, endlessJob, {
  onRound: (round) => rounds.push(round),
  onLog(line) {
    presentCount = Number(/; (\d+) here/.exec(line)?.[1] ?? presentCount);
  },
});
const serverPid = server.pid;

/** Waits for `condition`. Returns the elapsed seconds and the server's CPU seconds. */
async function waitUntil(condition: () => boolean) {
  const startedMs = performance.now();
  const startCpuSeconds = readCpuSeconds(serverPid);
  while (!condition()) await sleep(20);
  return { seconds: (performance.now() - startedMs) / 1000, cpuSeconds: readCpuSeconds(serverPid) - startCpuSeconds };
}

async function timeRounds() {
  const first = rounds.length + 1;
  await waitUntil(() => rounds.length >= first);
  return { ...(await waitUntil(() => rounds.length >= first + ROUNDS_PER_PHASE)), count: ROUNDS_PER_PHASE };
}

const emptyMb = readMegabytes(serverPid, 'VmRSS');
const invitation = await server.invite(clients.size);
const engine = new Engine(await openCpuBackend());
const transports = new Map<string, Transport>();
const connected = new Set<string>();
let replyGate = Promise.resolve();
for (const [id, { train }] of clients) {
  while (transports.size - connected.size >= MAX_CONCURRENT_ENROLMENTS) await sleep(20);
  const key = secureRandomHex(32);
  const data = { train } as Dataset;
  void runClients({
    engine,
    dial() {
      const transport = createGrpcTransport(invitation);
      transports.set(id, transport);
      return { ...transport, submit: (request) => replyGate.then(() => transport.submit(request)) };
    },
    signIn: async (transport) => void (await signIn(transport, invitation, key, id)),
    prepare: async () => ({
      participants: [new Participant(id, data, nullStore, { skipReplyCache: true })],
      description: computeStatistics(data, job.data),
    }),
    onEvent({ event }) {
      if (event === 'connected') connected.add(id);
      if (event === 'disconnected') connected.delete(id);
    },
  });
}
const allConnected = () => connected.size === clients.size && presentCount === clients.size;
await waitUntil(allConnected);
const before = await timeRounds();

// While replies are held back, the server handles only heartbeats.
replyGate = sleep(2 * QUIET_MS);
await sleep(QUIET_MS / 2);
const quietUntil = performance.now() + QUIET_MS;
const quiet = await waitUntil(() => performance.now() > quietUntil);
const heldMb = readMegabytes(serverPid, 'VmRSS');
await replyGate;

connected.clear();
for (const transport of transports.values()) transport.close('the network went down');
const reconnecting = await waitUntil(allConnected);
const after = await timeRounds();

console.log(
  JSON.stringify({
    clients: clients.size,
    emptyMb,
    heldMb,
    peakMb: readMegabytes(serverPid, 'VmHWM'),
    before,
    quiet,
    reconnecting,
    after,
  }),
);
await server.stop();
process.exit(0);
