import { openBrowserBackend, openWasmRuntime } from '../../kernels/browser/backends.js';
import { Engine } from '../../kernels/engine.js';
import { remoteBackend, serveBackend } from '../../kernels/remote.js';
import { pluginsFrom } from '../../methods/plugins.js';
import { inputError } from '../../shared/errors.js';
import { type Platform, serveApp } from '../sdk/resident.js';
import { claiming, DatabaseAssets, databaseHome } from './storage.js';
import { webTransport } from './web-transport.js';

// This script runs twice: as the worker that keeps up with the server, and as that worker's own, which computes. A
// worker's name says which.

const COMPUTE = 'covey compute ';
const assets = new DatabaseAssets();

const platform: Platform = {
  assets,
  openEncoder: async (...given) => (await import('../../models/text/onnx.js')).onnxEncoder(openWasmRuntime, ...given),
  home: databaseHome,
  claim: claiming,
  dial: webTransport,
  loadPlugins: (urls) => pluginsFrom(urls, (url) => import(/* @vite-ignore */ /* webpackIgnore: true */ url)),
  async readFile(source, job) {
    if (typeof source === 'string') throw inputError('A browser cannot read a path. Give a File.');
    return (await import('../sdk/files.js')).readBytes(source, job);
  },
  async openEngine(choice, threads) {
    const worker = new Worker(self.location.href, {
      type: 'module',
      name: COMPUTE + JSON.stringify([choice, threads]),
    });
    const backend = await remoteBackend({
      post: (call) => worker.postMessage(call),
      listen(onAnswer, onStop) {
        worker.addEventListener('message', ({ data }) => onAnswer(data));
        worker.addEventListener('error', (event) => {
          event.preventDefault();
          onStop(`The compute worker failed: ${event.message}`);
        });
      },
      terminate: () => worker.terminate(),
    });
    return new Engine(backend);
  },
};

const post = (message: unknown) => self.postMessage(message);

function serveCompute() {
  const [choice, threads] = JSON.parse(self.name.slice(COMPUTE.length));
  return serveBackend(
    () => openBrowserBackend(choice, threads, (tensor) => assets.readMapped(tensor)),
    post,
    () => self.close(),
  );
}

// ONNX Runtime starts its own threads from whichever file it was bundled into.
if (!self.name.startsWith('em-pthread')) {
  const receive = self.name.startsWith(COMPUTE) ? serveCompute() : serveApp(platform, post);
  self.addEventListener('message', ({ data }) => receive(data));
}
