import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runClients } from '../client/runtime/connection.js';
import { Participant } from '../client/runtime/participant.js';
import { appendableSource } from '../client/sdk/appendable-source.js';
import type { Example } from '../client/sdk/types.js';
import { openRunStore } from '../client/state/storage.js';
import { sharesDataStatistics } from '../domains/index.js';
import type { Metrics, Plugin } from '../federation/contract.js';
import { resolveWrittenJob } from '../jobs/node/resolve.js';
import type { ResolvedJob } from '../jobs/resolve.js';
import type { BackendName } from '../kernels/backend.js';
import { Engine } from '../kernels/engine.js';
import { openBackend } from '../kernels/node/backends.js';
import { openEncoder } from '../models/text/node/open.js';
import type { ServerEvent } from '../server/events.js';
import { DisposerStack } from '../shared/async/disposer-stack.js';
import {
  checkMembers,
  describeValue,
  FUNCTION,
  LIST,
  type MemberRule,
  OBJECT,
  oneOf,
  optional,
} from '../shared/check-members.js';
import { secureRandomHex } from '../shared/digest.js';
import { CoveyError, inputError } from '../shared/errors.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { isRecord } from '../shared/objects.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { createMemoryClientStorage, type MemoryServer, startMemoryServer } from '../simulations/memory-server.js';
import { watchTaskErrors } from './watch-tasks.js';

/** What `runInMemory` needs beside the job. */
export interface InMemoryOptions {
  /** Each client's examples, by its name, as `createClient` takes them. `data.testFraction` of them are held out. */
  readonly clients: Readonly<Record<string, readonly Example[]>>;
  /** The definitions themselves, not their paths. */
  readonly plugins?: readonly Plugin[];
  /** By default, `cpu`. */
  readonly backend?: BackendName;
  /** Gets the server's events, which include each round's metrics and every warning. */
  onEvent?(event: ServerEvent): void;
}

const OPTION_RULES: Record<keyof InMemoryOptions, MemberRule> = {
  clients: OBJECT,
  plugins: optional(LIST),
  backend: optional(oneOf('cpu', 'webgpu')),
  onEvent: optional(FUNCTION),
};

/** What the server and the clients hold after the last round, or under early stopping after the best. */
export interface InMemoryResult {
  /** The shared model's weights, if the method has a shared model. */
  readonly model?: Tensors;
  /** The weights of the server's own model, if the method has one. */
  readonly serverModel?: Tensors;
  readonly metrics: Metrics;
  /** By client: the private state that its last accepted task returned, or `undefined` if it keeps none. */
  readonly clientStates: Readonly<Record<string, unknown>>;
}

/**
 * Runs a job with the real server and real clients in this process, with no socket or database. The job is what a job
 * file holds, and `clients.count` defaults to the number of clients given. They fill the job's groups in order.
 *
 * It rejects with the first error of any client, where a deployment would go on without that client. What the
 * client's task threw is that error's `cause`.
 */
export async function runInMemory(job: unknown, options: InMemoryOptions): Promise<InMemoryResult> {
  checkMembers(options, OPTION_RULES, 'The options of runInMemory');
  const { plugins = [], backend = 'cpu', onEvent } = options;
  const names = listClientNames(options.clients);
  const resolved = await resolveWrittenJob(withClientCount(job, names.length), plugins);
  const { count } = resolved.job.clients;
  const groups = (resolved.job.clients.groups ?? []).flatMap((group) => Array<string>(group.count).fill(group.name));
  if (count !== names.length)
    throw inputError(`The job's clients.count is ${count}, but runInMemory was given ${names.length}.`);

  const disposers = new DisposerStack();
  try {
    const out = await mkdtemp(join(tmpdir(), 'covey-run-'));
    disposers.add(() => rm(out, { recursive: true, force: true }));
    const openEngine = async () => new Engine(await openBackend(backend));
    const server = await startMemoryServer({ job: resolved, out, backend, openEngine, onEvent });
    disposers.add(() => server.close());

    const stop = new AbortController();
    const clientRuns = names.map((name, i) => runClient({ name, group: groups[i] }, resolved, server, options, stop));
    // Clients compute on the server's engine, so they must end before it closes.
    disposers.add(async () => {
      stop.abort();
      await Promise.allSettled(clientRuns);
    });

    const [{ model, serverModel, kept }, states] = await Promise.all([server.finished, Promise.all(clientRuns)]);
    const clientStates = Object.fromEntries(names.map((name, i) => [name, states[i]]));
    return { model, serverModel, metrics: kept.metrics, clientStates };
  } finally {
    await disposers.dispose();
  }
}

function listClientNames(clients: InMemoryOptions['clients']): string[] {
  const names = Object.keys(clients);
  if (names.length === 0) throw inputError('runInMemory needs at least one client in "clients".');
  for (const [name, examples] of Object.entries(clients)) {
    if (Array.isArray(examples)) continue;
    throw inputError(
      `clients.${name} must be a list of examples, not ${describeValue(examples)}. ` +
        "runInMemory reads no file or data source for a client: pass the records, such as those of the source's read().",
    );
  }
  return names;
}

/** Anything that is not shaped like a job is left as it is, for `resolveJob` to explain. */
function withClientCount(job: unknown, count: number): unknown {
  if (!isRecord(job)) return job;
  const { clients = {} } = job;
  return isRecord(clients) ? { ...job, clients: { count, ...clients } } : job;
}

/** Takes part until the run ends, and returns the client's private state. A task that fails, or a refused reply, aborts `stop`. */
async function runClient(
  { name, group }: { name: string; group?: string },
  resolved: ResolvedJob,
  server: MemoryServer,
  options: InMemoryOptions,
  stop: AbortController,
) {
  const key = secureRandomHex(32);
  const storage = createMemoryClientStorage(name);
  let cause: unknown;
  const { participants } = await runClients({
    engine: server.engine,
    plugins: watchTaskErrors(resolved, (error) => {
      cause ??= error;
    }),
    assets: new AssetFolder(),
    openEncoder,
    signal: stop.signal,
    shareErrors: true,
    dial: () => server.connect(key),
    onEvent(event) {
      if (event.event === 'warning')
        options.onEvent?.({ event: 'warning', round: event.round, message: `${name}: ${event.message}` });
      if (event.event === 'refused')
        stop.abort(
          new CoveyError('failed', `Client "${name}" failed in round ${event.round}: ${event.reason}`, { cause }),
        );
    },
    async prepare({ job }, runId) {
      // No example is added later, so none can be rejected later.
      const source = appendableSource(options.clients[name], { state: '', plugins: [] }, job, name, () => {});
      return {
        participants: [new Participant(name, source.data, openRunStore(storage, runId), { group })],
        description: sharesDataStatistics(job) ? source.describe() : undefined,
      };
    },
  });
  const [{ roundStore, stateId }] = participants.values();
  return roundStore.readState(stateId);
}
