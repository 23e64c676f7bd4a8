import { expect, onTestFinished, test, vi } from 'vitest';
import { writeCaseShaders } from '../../kernels/webgpu/case-shaders.js';
import { tuningWorkloads } from '../../kernels/webgpu/measure-tuning.js';
import { classifySizes } from '../../kernels/webgpu/size-class.js';
import { getRequiredFeatures, isSoftwareAdapter, listVariants, tunings } from '../../kernels/webgpu/tuning.js';

const ALL_FEATURES = ['shader-f16', 'subgroups', 'chromium-experimental-subgroup-matrix'];
const config = (componentType, resultComponentType, M, N, K) => ({ componentType, resultComponentType, M, N, K });
const adapterWith = (features, subgroupMatrixConfigs = [], subgroupMaxSize = 32) => ({
  features: new Set(features),
  info: { subgroupMatrixConfigs, subgroupMaxSize },
});
const listNames = (...args) => listVariants(...args).map(({ name }) => name);

test.each([
  [{ description: 'A graphics card' }, false],
  [{ description: 'llvmpipe (LLVM 20)' }, true],
  [{ isFallbackAdapter: true }, true],
])('whether the adapter %j is software', (info, expected) => expect(isSoftwareAdapter({ info })).toBe(expected));

test('an adapter with no optional feature has a portable variant in each family', () => {
  const variants = listVariants(adapterWith([]), { float16: true });
  expect(variants.map(({ name }) => name)).toEqual(['tile64', 'tile128', 'tree']);
  const portable = variants.filter((variant) => variant.portable).map(({ settings }) => settings);
  expect(Object.assign({}, tunings.hardware, ...portable)).toEqual(tunings.hardware);
  expect(portable).toHaveLength(2);
  expect(getRequiredFeatures(tunings.hardware)).toEqual([]);
});

test('no variant rounds to f16 unless that is asked for', () => {
  const adapter = adapterWith(ALL_FEATURES, [config('f16', 'f32', 16, 16, 16), config('f32', 'f32', 8, 8, 8)]);
  expect(listNames(adapter)).toEqual(['tile64', 'tile128', 'subgroup-matrix-f32', 'tree', 'subgroups']);
  expect(listNames(adapter, { float16: true })).toEqual(expect.arrayContaining(['tile128-f16', 'subgroup-matrix-f16']));
});

test('the largest subgroup matrix that has f32 sums is chosen', () => {
  const configs = [config('f16', 'f16', 16, 16, 16), config('f16', 'f32', 8, 8, 8), config('f16', 'f32', 16, 8, 16)];
  const { settings } = listVariants(adapterWith(ALL_FEATURES, configs), { float16: true }).find(
    ({ name }) => name === 'subgroup-matrix-f16',
  );
  expect(settings.matmul.subgroupMatrix).toEqual({ rows: 16, columns: 8, inner: 16, maxSubgroupSize: 32 });
});

test('subgroup matrices are not used where four subgroups exceed a workgroup', () => {
  const adapter = adapterWith(ALL_FEATURES, [config('f32', 'f32', 8, 8, 8)], 128);
  expect(listNames(adapter)).not.toContain('subgroup-matrix-f32');
});

test('subgroups are not used in a browser whose WGSL lacks subgroup_id', () => {
  vi.stubGlobal('navigator', { gpu: { wgslLanguageFeatures: new Set() } });
  onTestFinished(() => void vi.unstubAllGlobals());
  const adapter = adapterWith(ALL_FEATURES, [config('f32', 'f32', 8, 8, 8)]);
  expect(listNames(adapter)).toEqual(['tile64', 'tile128', 'tree']);
});

test.each(Object.keys(tuningWorkloads))('each %s variant is timed on shaders of its own', (family) => {
  const adapter = adapterWith(ALL_FEATURES, [config('f16', 'f32', 16, 16, 16), config('f32', 'f32', 8, 8, 8)]);
  const { variables, body } = tuningWorkloads[family];
  const workload = { variables, sizes: [{}], body: (_, trace) => body(trace) };
  const shaders = listVariants(adapter, { float16: true })
    .filter((variant) => variant.family === family)
    .map(({ settings }) => writeCaseShaders(workload, { ...tunings.hardware, ...settings }));
  expect(new Set(shaders).size).toBe(shaders.length);
});

test('a size class rounds each size up to a power of 4', () => {
  expect(classifySizes({ a: 1, b: 2, c: 4, d: 5, e: 1024, f: 1025 })).toEqual({
    a: 1,
    b: 4,
    c: 4,
    d: 16,
    e: 1024,
    f: 4096,
  });
});
