import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { findUnusedEngineFiles } from '../../cli/unused-engine-files.js';
import { scratch } from '../support/files.js';

const ENGINE_FILES = [
  'onnxruntime-node/bin/napi-v6/darwin/arm64/onnxruntime_binding.node',
  'onnxruntime-node/bin/napi-v6/linux/arm64/onnxruntime_binding.node',
  'onnxruntime-node/bin/napi-v6/linux/x64/libonnxruntime_providers_cuda.so',
  'onnxruntime-node/bin/napi-v6/linux/x64/onnxruntime_binding.node',
  'onnxruntime-web/dist/ort-wasm-simd-threaded.jsep.wasm',
  'onnxruntime-web/dist/ort-wasm-simd-threaded.wasm',
  'onnxruntime-web/dist/ort.wasm.bundle.min.mjs',
  'webgpu/dist/darwin-universal/dawn.node',
  'webgpu/dist/linux-x64/dawn.node',
];

function findUnused(coveyPath, target) {
  const root = scratch(Object.fromEntries(ENGINE_FILES.map((name) => [`node_modules/${name}`, ''])));
  const found = findUnusedEngineFiles(join(root, coveyPath), target);
  return found.flatMap(({ paths }) => paths).map((path) => relative(join(root, 'node_modules'), path));
}

test.each(['node_modules/covey-fl', '.'])('with Covey in %s, only the builds for this platform stay', (coveyPath) => {
  expect(findUnused(coveyPath, { platform: 'linux', arch: 'x64' })).toEqual([
    'onnxruntime-node/bin/napi-v6/darwin',
    'onnxruntime-node/bin/napi-v6/linux/arm64',
    'onnxruntime-node/bin/napi-v6/linux/x64/libonnxruntime_providers_cuda.so',
    'onnxruntime-web/dist/ort-wasm-simd-threaded.jsep.wasm',
    'webgpu/dist/darwin-universal',
  ]);
});

test('a Mac keeps the universal build of WebGPU', () => {
  expect(findUnused('.', { platform: 'darwin', arch: 'arm64' })).toEqual([
    'onnxruntime-node/bin/napi-v6/linux',
    'onnxruntime-web/dist/ort-wasm-simd-threaded.jsep.wasm',
    'webgpu/dist/linux-x64',
  ]);
});

test('the packages of a project further up are left alone', () => {
  expect(findUnused('app/node_modules/covey-fl', { platform: 'linux', arch: 'x64' })).toEqual([]);
});
