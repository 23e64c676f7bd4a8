import { join } from 'node:path';
import { createGrpcTransport } from '../client/node/grpc-transport.js';
import { folderStorage } from '../client/node/state-folder.js';
import { type ClientEvent, runClients } from '../client/runtime/connection.js';
import { Participant } from '../client/runtime/participant.js';
import { openRunStore } from '../client/state/storage.js';
import type { AnyRows, Dataset } from '../datasets/rows.js';
import { hasLongSteps } from '../domains/step-length.js';
import { loadPlugins } from '../jobs/node/plugins.js';
import { Engine } from '../kernels/engine.js';
import { openThreadBackend } from '../kernels/node/backend-thread.js';
import { openBackend } from '../kernels/node/backends.js';
import { openEncoder } from '../models/text/node/open.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { toPrintableLine } from '../shared/printable.js';
import { loadPopulation } from './client-datasets.js';
import type { WorkerConfig } from './launcher.js';
import { createReplyCorruptors } from './reply-corruptors.js';

/** Gets a worker ready. `host` serves some of the simulation's clients until the run ends. */
export async function openWorker(config: WorkerConfig, onEvent?: (event: ClientEvent) => void) {
  const hasShortSteps = !hasLongSteps(config.job);
  // The simulation's own process has already given any warning.
  const plugins = await loadPlugins(config.plugins, () => {});
  // There is a worker for each core, so a second thread would only add messages. Short steps let
  // heartbeats pass between them, and a worker that does lose its session joins again with its replies intact.
  const open = config.backend === 'cpu' && hasShortSteps ? openBackend : openThreadBackend;
  const [engine, population] = await Promise.all([
    Engine.open((_, options) => open(config.backend, options), {
      defaults: config.engine,
      f16: config.job.arithmetic === 'f16',
      gathersReads: config.clientsAtOnce > 1,
    }),
    loadPopulation(config.job, { pooled: config.pooled, plugins, serverDigest: config.dataDigest }),
  ]);
  const corruptors = createReplyCorruptors(config.job, [...population.clients.keys()]);
  const createParticipant = (id: string, runId: string) =>
    new Participant(
      id,
      population.clients.get(id) as Dataset<AnyRows>,
      openRunStore(folderStorage(join(config.stateFolder, id)), runId),
      {
        group: population.groups.get(id),
        corruptReply: corruptors.get(id),
        skipReplyCache: hasShortSteps,
      },
    );
  return {
    close: () => engine.close(),
    host: (clients: readonly string[]) =>
      runClients({
        engine,
        plugins,
        assets: new AssetFolder(),
        openEncoder,
        onEvent(event) {
          // A worker's standard output is the simulation's standard error, or its log.
          if (event.event === 'warning')
            console.log(`Round ${event.round}, ${event.client}: ${toPrintableLine(event.message)}`);
          onEvent?.(event);
        },
        shareErrors: true,
        clientsAtOnce: config.clientsAtOnce,
        // A cluster's proxy is its way out, and does not lead back to its own nodes.
        dial: () => createGrpcTransport(config.endpoint, config.key, { direct: true }),
        prepare: async (_resolved, runId) => ({ participants: clients.map((id) => createParticipant(id, runId)) }),
      }),
  };
}
