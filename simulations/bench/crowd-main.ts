import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { hostClients } from '../../client/host.js';
import type { Shelf } from '../../client/ledger.js';
import { grpcTransport } from '../../client/node/grpc-transport.js';
import { Participant } from '../../client/participant.js';
import { signIn } from '../../client/sign-in.js';
import type { Transport } from '../../client/transport.js';
import type { Dataset } from '../../datasets/rows.js';
import { describe } from '../../datasets/statistics.js';
import { Engine } from '../../kernels/engine.js';
import { openCpu } from '../../kernels/node/backends.js';
import { checkJob } from '../../methods/registry.js';
import { callAdmin } from '../../server/admin-client.js';
import { secretHex } from '../../shared/digest.js';
import { parseInvitation } from '../../shared/invitation.js';
import { packagePath } from '../../shared/node/files.js';
import { pause } from '../../shared/turns.js';
import { loadPopulation } from '../population.js';

// One real server, and a crowd of real clients in this process. Each has its own key and its own TLS connections. Prints one line of JSON.

const folder = process.argv[2];
const ROUNDS_EACH = 10;
const QUIET_MS = 10_000;
/** How many enrol at a time. Nothing holds them back when they reconnect. */
const ENROLLING = 200;
const written = JSON.parse(readFileSync(join(folder, 'job.json'), 'utf8'));
const { job } = await checkJob(written);
const { clients } = await loadPopulation(job);

writeFileSync(
  join(folder, 'job.yaml'),
  JSON.stringify({ ...written, rounds: 1e6, data: { ...written.data, path: undefined } }),
);
const out = join(folder, 'server');
const server = spawn(process.execPath, [
  packagePath('dist', 'cli', 'main.js'),
  'server',
  join(folder, 'job.yaml'),
  '--out',
  out,
  '--listen',
  '127.0.0.1:0',
  '--invite-only',
  '--backend',
  'cpu',
  '--json',
]);
process.on('exit', () => server.kill('SIGKILL'));
server.on('exit', (status) => process.exit(status || 1));

let [present, listening] = [0, false];
const rounds: { seconds: number; clients: number }[] = [];
createInterface(server.stdout).on('line', (line) => line.includes('"round"') && rounds.push(JSON.parse(line)));
createInterface(server.stderr).on('line', (line) => {
  listening ||= line.startsWith('Listening');
  present = Number(/; (\d+) here/.exec(line)?.[1] ?? present);
});

const proc = (file: string) => readFileSync(`/proc/${server.pid}/${file}`, 'utf8');
const megabytes = (key: string) => (Number(new RegExp(`${key}:\\s+(\\d+)`).exec(proc('status'))?.[1]) * 1024) / 1e6;
const cpuSeconds = () =>
  proc('stat')
    .replace(/.*\) /s, '')
    .split(' ')
    .slice(11, 13)
    .reduce((sum, ticks) => sum + Number(ticks) / 100, 0);

/** The seconds, and the server's CPU seconds, until `holds`. */
async function until(holds: () => boolean) {
  const began = performance.now();
  const used = cpuSeconds();
  while (!holds()) await pause(20);
  return { seconds: (performance.now() - began) / 1000, cpuSeconds: cpuSeconds() - used };
}

async function someRounds() {
  const first = rounds.length + 1;
  await until(() => rounds.length >= first);
  return { ...(await until(() => rounds.length >= first + ROUNDS_EACH)), count: ROUNDS_EACH };
}

const forgetful: Shelf = {
  get: async () => undefined,
  put: async () => {},
  list: async () => [],
  delete: async () => {},
};

await until(() => listening);
const emptyMb = megabytes('VmRSS');
const invitation = parseInvitation(
  (await callAdmin(out, 'Invite', { uses: clients.size, validSeconds: 3600 })).invitation,
);
const engine = new Engine(await openCpu());
const transports = new Map<string, Transport>();
const welcomed = new Set<string>();
let gate = Promise.resolve();
for (const [id, { train }] of clients) {
  while (transports.size - welcomed.size >= ENROLLING) await pause(20);
  const key = secretHex(32);
  const data = { train } as Dataset;
  void hostClients({
    engine,
    dial() {
      const transport = grpcTransport(invitation);
      transports.set(id, transport);
      return { ...transport, submit: (request) => gate.then(() => transport.submit(request)) };
    },
    signIn: async (transport) => void (await signIn(transport, invitation, key, id)),
    prepare: async () => ({
      participants: [new Participant(id, data, forgetful, { forgetful: true })],
      description: describe(data, job.data),
    }),
    onEvent: ({ event }) =>
      event === 'connected' ? welcomed.add(id) : event === 'disconnected' && welcomed.delete(id),
  });
}
const everyone = () => welcomed.size === clients.size && present === clients.size;
await until(everyone);
const before = await someRounds();

// With no reply let through, the server does nothing but hear heartbeats.
gate = pause(2 * QUIET_MS);
await pause(QUIET_MS / 2);
const quietUntil = performance.now() + QUIET_MS;
const quiet = await until(() => performance.now() > quietUntil);
const heldMb = megabytes('VmRSS');
await gate;

welcomed.clear();
for (const transport of transports.values()) transport.close('the network went down');
const reconnecting = await until(everyone);
const after = await someRounds();

console.log(
  JSON.stringify({
    clients: clients.size,
    emptyMb,
    heldMb,
    peakMb: megabytes('VmHWM'),
    before,
    quiet,
    reconnecting,
    after,
  }),
);
server.removeAllListeners('exit').kill('SIGKILL');
await once(server, 'exit');
process.exit(0);
