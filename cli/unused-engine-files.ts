// The three engines' packages hold a build for every platform, and ONNX Runtime's holds four WebAssembly builds.
import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

type Platform = Pick<NodeJS.Process, 'platform' | 'arch'>;

/** The plain WebAssembly build, and its scripts for Node and for browsers. */
const USED_WEB_FILE = /^(ort-wasm-simd-threaded\.(wasm|mjs)|ort\.(node|wasm|wasm\.bundle)\.min\.m?js)$/;
/** What ONNX Runtime's install script downloads. */
const CUDA_FILE = /^libonnxruntime_providers_(cuda|tensorrt)\.so$/;

function listFolder(folder: string, isWanted: (name: string) => boolean = () => true): string[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter(isWanted).map((name) => join(folder, name));
}

const FIND_UNUSED: Record<string, (folder: string, target: Platform) => string[]> = {
  'onnxruntime-node': (folder, { platform, arch }) =>
    listFolder(join(folder, 'bin')).flatMap((builds) => [
      ...listFolder(builds, (name) => name !== platform),
      ...listFolder(join(builds, platform), (name) => name !== arch),
      ...listFolder(join(builds, platform, arch), (name) => CUDA_FILE.test(name)),
    ]),
  'onnxruntime-web': (folder) => listFolder(join(folder, 'dist'), (name) => !USED_WEB_FILE.test(name)),
  webgpu: (folder, { platform, arch }) =>
    listFolder(join(folder, 'dist'), (name) => ![`${platform}-${arch}`, `${platform}-universal`].includes(name)),
};

/** Node would also look in the folders further up, but what it finds there belongs to another project. */
function findDependency(coveyFolder: string, name: string): string | undefined {
  const parent = dirname(coveyFolder);
  const folders = [join(coveyFolder, 'node_modules'), ...(basename(parent) === 'node_modules' ? [parent] : [])];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** For each engine that is installed, the files and folders that Covey never loads on that platform. */
export function findUnusedEngineFiles(coveyFolder: string, target: Platform): { name: string; paths: string[] }[] {
  return Object.entries(FIND_UNUSED).flatMap(([name, findUnused]) => {
    const folder = findDependency(coveyFolder, name);
    return folder ? [{ name, paths: findUnused(folder, target) }] : [];
  });
}
