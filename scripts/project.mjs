// What the scripts share. They run from the project's root, perhaps before anything is installed.
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';

export const BUILD_STAMP = 'dist/.sources';

/** From the top down. A folder may import only from the rows below its own; testing/ may also import simulations/. */
export const LAYERS = [
  ['experiments'],
  ['bench'],
  ['cli'],
  ['testing', 'simulations', 'relay', 'web'],
  ['server', 'client'],
  ['jobs'],
  ['applications'],
  ['methods'],
  ['domains'],
  ['federation'],
  ['models'],
  ['datasets'],
  ['kernels'],
  ['shared'],
  ['protos'],
];

export function sourceFiles() {
  return LAYERS.flat()
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder, { recursive: true }).map((name) => join(folder, name).replaceAll(sep, '/')),
    )
    .filter((path) => /\.(tsx?|proto|css|html)$/.test(path) && !path.startsWith('protos/generated/'))
    .sort();
}

export function sourceDigest() {
  const hash = createHash('sha256');
  for (const path of [...sourceFiles(), 'scripts/build.mjs', 'scripts/build-web.mjs', 'tsconfig.json'])
    hash.update(path).update(readFileSync(path));
  return hash.digest('hex');
}

/** Compiles .proto files to a FileDescriptorSet. Concatenating two such sets gives a valid set. */
export const compileProtos = (...input) =>
  execFileSync(process.execPath, [
    'node_modules/@bufbuild/buf/bin/buf',
    'build',
    ...input,
    '--as-file-descriptor-set',
    '--exclude-source-info',
    '--output',
    '-',
  ]);

/** The descriptors of FederationService, for the browser and Python clients, which cannot load a .proto file. */
export const describeProtocol = () => compileProtos('protos', '--path', 'protos/covey/v1/federation.proto');

/** Runs a command, and ends this script if it fails. Its output goes to standard error, which `npm pack` leaves free. */
export function run(command, args, options = {}) {
  const { status, error } = spawnSync(command, args, { stdio: ['inherit', 2, 2], ...options });
  if (error) console.error(error.message);
  if (status !== 0) process.exit(status ?? 1);
}
