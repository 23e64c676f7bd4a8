import { once } from 'node:events';
import { join } from 'node:path';
import { runShelf } from '../client/home.js';
import { hostClients } from '../client/host.js';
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
import { packError } from '../shared/errors.js';
import { parseInvitation } from '../shared/invitation.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { collectLessOften } from '../shared/node/heap.js';
import { faultyClients } from './faulty.js';
import { loadPopulation } from './population.js';
import type { WorkerOrders } from './workers.js';

// All that a worker writes is atomic, so when the simulation is gone it need not finish its step.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

collectLessOften();

const [orders] = (await once(process, 'message')) as [WorkerOrders];
try {
  const [backend, population, plugins] = await Promise.all([
    // There is a worker for each core, so a second thread would only add messages. A classifier's steps are short enough
    // for heartbeats to pass between them, and a worker that does lose its session joins again with its replies intact.
    orders.backend === 'cpu' && !trainsLanguage(orders.job) ? openCpu() : threadBackend(orders.backend),
    loadPopulation(orders.job, orders.pooled),
    loadPlugins(orders.plugins),
  ]);
  const engine = new Engine(backend);
  const faulty = faultyClients(orders.job, [...population.clients.keys()]);
  await hostClients({
    engine,
    plugins,
    assets: new AssetFolder(),
    openEncoder,
    onEvent(event) {
      // A worker's standard output is the simulation's standard error.
      if (event.event === 'warning') console.log(`Round ${event.round}, ${event.client}: ${event.message}`);
    },
    shareErrors: true,
    dial: () => grpcTransport(parseInvitation(orders.address), orders.key),
    prepare: async (_job, runId) => ({
      participants: orders.clients.map(
        (id) =>
          new Participant(
            id,
            population.clients.get(id) as Dataset<AnyRows>,
            runShelf(folderHome(join(orders.stateFolder, id)), runId),
            { group: population.groups.get(id), tamper: faulty.get(id), forgetful: !trainsLanguage(orders.job) },
          ),
      ),
    }),
  });
  await engine.close();
  process.exit(0);
} catch (error) {
  process.send?.(packError(error), () => process.exit(1));
}
