import { openEngine } from '../../kernels/node/open.js';
import { loadOwnData } from '../../methods/node/inputs.js';
import { loadPlugins } from '../../methods/node/plugins.js';
import { openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { readBytes } from '../sdk/files.js';
import { type Platform, serveApp } from '../sdk/resident.js';
import { grpcTransport } from './grpc-transport.js';
import { claiming, folderHome } from './state-folder.js';

// All that it writes is atomic, so when the app is gone it need not finish its step. Ctrl-C is the app's to handle.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.on('SIGINT', () => {});

const platform: Platform = {
  assets: new AssetFolder(),
  openEncoder,
  home: folderHome,
  claim: claiming,
  dial: grpcTransport,
  openEngine,
  loadPlugins,
  openLanguageModel: async (from) => (await import('../../models/language/node/open.js')).openLanguageModel(from),
  readFile: (source, job) => (typeof source === 'string' ? loadOwnData(job, { path: source }) : readBytes(source, job)),
};

process.on(
  'message',
  serveApp(platform, (message) => process.send?.(message)),
);
