import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { onTestFinished } from 'vitest';
import { createGrpcTransport } from '../../client/node/grpc-transport.js';
import { folderStorage } from '../../client/node/state-folder.js';
import { runClients } from '../../client/runtime/connection.js';
import { Participant } from '../../client/runtime/participant.js';
import { openRunStore } from '../../client/state/storage.js';
import { signIn } from '../../client/transport/sign-in.js';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { holdOut } from '../../datasets/rows.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { parseInvitation } from '../../federation/invitation.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { resolveJob } from '../../jobs/resolve.js';
import { add, defineMethod, float32, task, tensors, z } from '../../methods/index.js';
import { openEncoder } from '../../models/text/node/open.js';
import { startServer } from '../../server/server.js';
import { createMemoryRunStorage } from '../../server/storage/memory-stores.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { createMemoryClientStorage, startMemoryServer } from '../../simulations/memory-server.js';
import { engineOf } from './engines.js';
import { fruitCsv, scratch } from './files.js';

/** Keeps events, and lets a test wait for one. */
export function recorder() {
  const events = [];
  const changes = new EventEmitter().setMaxListeners(0);
  const matching = (wanted) =>
    events.filter((event) => Object.entries(wanted).every(([key, value]) => String(event[key]) === String(value)));
  return {
    events,
    matching,
    onEvent(event) {
      events.push(event);
      changes.emit('event');
    },
    async sees(wanted, times = 1) {
      while (matching(wanted).length < times) await once(changes, 'event');
      return matching(wanted)[times - 1];
    },
  };
}

export function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** Of plain CSV text. */
export function tableOf(text, options) {
  const table = new ExampleCollector('the table', createReadOptions(options), {});
  for (const [row, record] of parse(text, { columns: true }).entries()) table.add(record, row + 1);
  return table.rows;
}

export const fruitData = (id, rows = 60) => holdOut({ train: tableOf(fruitCsv(rows, id)) }, 0.2, new SeededRandom(id));

export const signInAs = (id, transport, invitation, seed = id) =>
  signIn(transport, parseInvitation(invitation), sha256Sync(seed), id);

const keyOf = (id) => id.padEnd(32, '-');

/** What servers and clients in memory have stored, by the folder that it stands in for, so that a second server resumes. */
const memoryStorages = new Map();

function getMemoryStorage(folder, create) {
  if (!memoryStorages.has(folder)) {
    memoryStorages.set(folder, create(folder));
    onTestFinished(() => memoryStorages.delete(folder));
  }
  return memoryStorages.get(folder);
}

/** As `serve`, with no socket, TLS, SQLite or synced file. It has no `address`: `connect(key)` gives a transport. */
export const serveInMemory = (job, options) => serve(job, { ...options, transport: 'memory' });

/** The real server in this process, and ways to join it, by default over real gRPC. Everything ends with the test. */
export async function serve(
  job,
  {
    method,
    verifier,
    backend = 'cpu',
    out = join(scratch(), 'run'),
    homes = scratch(),
    onEvent,
    transport = 'grpc',
    ...options
  } = {},
) {
  const plugins = [method, verifier].filter(Boolean);
  const checked = await resolveJob({ method: method?.name ?? 'fedavg', ...job }, plugins);
  const log = recorder();
  const engine = await engineOf(backend);
  const openEngine = async () => ({
    info: engine.info,
    settings: engine.settings,
    scope: engine.scope.bind(engine),
    close: async () => {},
  });
  const inMemory = transport === 'memory';
  const serverOptions = { job: checked, out, openEngine, onEvent: onEvent ?? log.onEvent, ...options };
  const server = inMemory
    ? await startMemoryServer({ memoryStorage: getMemoryStorage(out, createMemoryRunStorage), ...serverOptions })
    : await startServer({ listen: '127.0.0.1:0', ...serverOptions });
  onTestFinished(() => server.close());

  const connect = (key, address = server.address) =>
    inMemory ? server.connect(key) : createGrpcTransport(parseInvitation(address), key);
  const openHome = (id) =>
    inMemory ? getMemoryStorage(join(homes, id), createMemoryClientStorage) : folderStorage(join(homes, id));

  /** A real client. `address` may be an invitation, and `wrap` can come between it and its transport. */
  const client = (
    id,
    { address = server.address, data = fruitData(id), group, filter, wrap = (transport) => transport, ...rest } = {},
  ) => {
    const own = recorder();
    const home = openHome(id);
    const stop = new AbortController();
    const done = runClients({
      engine,
      plugins,
      assets: new AssetFolder(),
      openEncoder,
      signal: stop.signal,
      onEvent: own.onEvent,
      dial: () => wrap(connect(keyOf(id), address)),
      signIn: address?.includes('://') ? (transport) => signInAs(id, transport, address) : undefined,
      prepare: async (_job, runId) => ({
        participants: [new Participant(id, data, openRunStore(home, runId), { group, filter })],
        description: 'records' in data.train ? undefined : computeStatistics(data, checked.job.data),
      }),
      ...rest,
    });
    done.catch(() => {});
    onTestFinished(() => stop.abort());
    return { ...own, done, kill: () => stop.abort() };
  };

  /** A client that a test steers call by call. */
  const puppet = (id, { key = keyOf(id), ...request } = {}) => {
    const transport = connect(key);
    onTestFinished(() => transport.close('the test is over'));
    const stream = transport.join({
      protocolVersion: PROTOCOL_VERSION,
      runId: server.runId,
      methodVersion: checked.definition.version,
      clientIds: [id],
      descriptionJson: JSON.stringify(computeStatistics(fruitData(id), checked.job.data)),
      ...request,
    });
    const first = stream.next();
    first.catch(() => {});
    const next = async (kind) => {
      for (let step = await first; ; ) {
        step = await stream.next();
        if (step.value[kind]) return step.value[kind];
      }
    };
    return { transport, welcomed: first, next };
  };
  return { ...server, ...log, out, homes, connect, client, puppet };
}

/**
 * A method whose result shows who was counted: each client sends a vector filled with `worth(id)`, and the server adds
 * the sum to its total. Each client also counts, in its private state, the rounds that accepted it.
 */
export function tally({ length = 2, during = async () => {} } = {}) {
  const spec = { total: { dtype: 'float32', shape: [length] } };
  const filled = (value) => ({ total: float32(new Float32Array(length).fill(value)) });
  const count = task({
    name: 'count',
    request: { sums: tensors(spec) },
    reply: { sums: tensors(spec) },
    async run(_, client) {
      await during(client);
      return {
        reply: { sums: filled(worth(client.id)) },
        state: { rounds: [...(client.state?.rounds ?? []), client.round] },
      };
    },
  });
  return defineMethod({
    name: 'tally',
    version: 1,
    summary: 'Counts.',
    options: z.strictObject({}),
    create: () => ({
      tasks: [count],
      initial: () => ({ sums: filled(0) }),
      round: async (state, federation) => ({ sums: add(state.sums, (await federation.sum(count, state)).sums) }),
      model: ({ sums }) => sums,
    }),
  });
}

/** a is 1, b is 10, c is 100: the digits of a total say how often each was counted. */
export const worth = (id) => 10 ** (id.charCodeAt(0) - 'a'.charCodeAt(0));

export const totalOf = async (server) => (await server.finished).model.total.data.at(-1);

export async function keptBy(client) {
  const [{ roundStore, stateId }] = (await client.done).participants.values();
  return roundStore.readState(stateId);
}

/**
 * A `wrap` for a client that does not hear of one stage of a secure sum. It reports each answer that the server has
 * taken in.
 */
export const upTo =
  (missed, onEvent = () => {}, { ofStatistics = false } = {}) =>
  (transport) => {
    const stages = new Map();
    return {
      ...transport,
      async *join(request) {
        for await (const event of transport.join(request)) {
          const { id, task, stage } = event.assignment ?? {};
          if (ofStatistics || task !== 'statistics') stages.set(id, stage);
          if (stages.get(id) !== missed) yield event;
        }
      },
      async submit(request) {
        const response = await transport.submit(request);
        if (stages.has(request.assignmentId))
          onEvent({ event: 'said', stage: stages.get(request.assignmentId), digest: request.reply?.digest });
        return response;
      },
    };
  };

/** A `wrap` for a client that joins, and has nothing to answer with. */
export const failing = (transport) => ({
  ...transport,
  submit: ({ clientId, assignmentId }) => transport.submit({ clientId, assignmentId, failure: 'it is gone' }),
});

/** A `wrap` for a client that stays connected, and holds back its answers from `round` on, until `thawed` resolves. */
export const frozenFrom =
  (round, thawed = new Promise(() => {})) =>
  (transport) => {
    const held = new Set();
    return {
      ...transport,
      async *join(request) {
        for await (const event of transport.join(request)) {
          if (event.assignment?.round >= round) held.add(event.assignment.id);
          yield event;
        }
      },
      async submit(request) {
        if (held.has(request.assignmentId)) await thawed;
        return transport.submit(request);
      },
    };
  };
