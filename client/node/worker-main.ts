import { loadLocalData } from '../../jobs/node/inputs.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { proxyFetch } from '../../shared/node/proxy-fetch.js';
import { type ClientPlatform, createWorkerHandler } from '../sdk/client-worker.js';
import { readDatasetFromBytes } from '../sdk/read-dataset.js';
import { createGrpcTransport } from './grpc-transport.js';
import { folderStorage, withStateLock } from './state-folder.js';

// The SDK's worker process. Every write is atomic, so it can die at once when the app is gone. The app handles Ctrl-C.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.on('SIGINT', () => {});

const platform: ClientPlatform = {
  assets: new AssetFolder(),
  openEncoder,
  openStorage: folderStorage,
  withStateLock,
  dial: createGrpcTransport,
  fetch: proxyFetch,
  openEngine,
  loadPlugins,
  openLanguageModel: async (from) => (await import('../../models/language/node/open.js')).openLanguageModel(from),
  readFile: (source, context) =>
    typeof source === 'string' ? loadLocalData(context, { path: source }) : readDatasetFromBytes(source, context),
};

process.on(
  'message',
  createWorkerHandler(platform, (message) => process.send?.(message)),
);
