import { importPlugins } from '../../jobs/import-plugins.js';
import type { Backend, BackendChoice, BackendOptions } from '../../kernels/backend.js';
import { getBrowserDefaults, openBrowserBackend, openWasmRuntime } from '../../kernels/browser/backends.js';
import { Engine } from '../../kernels/engine.js';
import { connectRemoteBackend, serveBackend } from '../../kernels/remote-backend.js';
import { inputError } from '../../shared/errors.js';
import { type ClientPlatform, createWorkerHandler } from '../sdk/client-worker.js';
import { IndexedDbAssets, indexedDbStorage, withStateLock } from './storage.js';
import { createWebTransport } from './web-transport.js';

// This script runs as two workers, told apart by name. The first talks to the server, and starts the second, which
// computes, so that a long training step never delays a heartbeat.

const COMPUTE_WORKER_PREFIX = 'covey compute ';
const assets = new IndexedDbAssets();

function openWorkerBackend(choice: BackendChoice, options: BackendOptions): Promise<Backend> {
  const worker = new Worker(self.location.href, {
    type: 'module',
    name: COMPUTE_WORKER_PREFIX + JSON.stringify([choice, options]),
  });
  return connectRemoteBackend({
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
}

const platform: ClientPlatform = {
  assets,
  openEncoder: async (...args) =>
    (await import('../../models/text/onnx-encoder.js')).createOnnxEncoder(openWasmRuntime, ...args),
  openStorage: indexedDbStorage,
  withStateLock,
  dial: createWebTransport,
  loadPlugins: (urls) => importPlugins(urls, (url) => import(/* @vite-ignore */ /* webpackIgnore: true */ url)),
  async readFile(source, job) {
    if (typeof source === 'string') throw inputError('A browser cannot read a path. Give a File.');
    return (await import('../sdk/read-dataset.js')).readDatasetFromBytes(source, job);
  },
  openEngine: (options) => Engine.open(openWorkerBackend, { ...options, defaults: getBrowserDefaults() }),
};

const post = (message: unknown) => self.postMessage(message);

function serveCompute() {
  const [choice, options] = JSON.parse(self.name.slice(COMPUTE_WORKER_PREFIX.length));
  return serveBackend(
    () => openBrowserBackend(choice, options, (tensor) => assets.readMapped(tensor)),
    post,
    () => self.close(),
  );
}

// ONNX Runtime starts its own threads from whichever file it was bundled into.
if (!self.name.startsWith('em-pthread')) {
  const receive = self.name.startsWith(COMPUTE_WORKER_PREFIX) ? serveCompute() : createWorkerHandler(platform, post);
  self.addEventListener('message', ({ data }) => receive(data));
}
