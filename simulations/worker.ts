import { join } from 'node:path';
import { runShelf } from '../client/home.js';
import { type ClientEvent, hostClients } from '../client/host.js';
import { grpcTransport } from '../client/node/grpc-transport.js';
import { folderHome } from '../client/node/state-folder.js';
import { Participant } from '../client/participant.js';
import type { AnyRows, Dataset } from '../datasets/rows.js';
import { Engine } from '../kernels/engine.js';
import { openCpu } from '../kernels/node/backends.js';
import { threadBackend } from '../kernels/node/thread.js';
import { trainsLanguage } from '../methods/job.js';
import { loadPlugins } from '../methods/node/plugins.js';
import { openEncoder } from '../models/text/node/open.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { faultyClients } from './faulty.js';
import { loadPopulation } from './population.js';
import type { Orders } from './workers.js';

/** Gets a worker ready. `host` serves some of the simulation's clients until the run ends. */
export async function openWorker(orders: Orders, onEvent?: (event: ClientEvent) => void) {
  const [backend, population, plugins] = await Promise.all([
    // There is a worker for each core, so a second thread would only add messages. A classifier's steps are short enough
    // for heartbeats to pass between them, and a worker that does lose its session joins again with its replies intact.
    orders.backend === 'cpu' && !trainsLanguage(orders.job) ? openCpu() : threadBackend(orders.backend),
    loadPopulation(orders.job, orders.pooled),
    loadPlugins(orders.plugins),
  ]);
  const engine = new Engine(backend);
  const faulty = faultyClients(orders.job, [...population.clients.keys()]);
  const participantOf = (id: string, runId: string) =>
    new Participant(
      id,
      population.clients.get(id) as Dataset<AnyRows>,
      runShelf(folderHome(join(orders.stateFolder, id)), runId),
      {
        group: population.groups.get(id),
        tamper: faulty.get(id),
        forgetful: !trainsLanguage(orders.job),
      },
    );
  return {
    close: () => engine.close(),
    host: (clients: readonly string[]) =>
      hostClients({
        engine,
        plugins,
        assets: new AssetFolder(),
        openEncoder,
        onEvent(event) {
          // A worker's standard output is the simulation's standard error, or its log.
          if (event.event === 'warning') console.log(`Round ${event.round}, ${event.client}: ${event.message}`);
          onEvent?.(event);
        },
        shareErrors: true,
        dial: () => grpcTransport(orders.endpoint, orders.key),
        prepare: async (_job, runId) => ({ participants: clients.map((id) => participantOf(id, runId)) }),
      }),
  };
}
