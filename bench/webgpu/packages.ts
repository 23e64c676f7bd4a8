import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { CoveyError, inputError } from '../../shared/errors.js';
import { cachePath } from '../../shared/node/asset-folder.js';

export const VERSIONS = {
  '@jax-js/jax': '0.1.25',
  '@tensorflow/tfjs': '4.22.0',
  '@tensorflow/tfjs-backend-webgpu': '4.22.0',
  webgpu: '0.6.2',
};

// biome-ignore lint/suspicious/noExplicitAny: baselines are never dependencies, so the compiler cannot see their types.
export type Untyped = any;

/** Loads packages from the folder that `--packages` names, or else from a cache folder that npm fills on first use. */
export async function loadPackages(...names: (keyof typeof VERSIONS)[]): Promise<Untyped[]> {
  const { packages: packagesFolder } = parseArgs({ options: { packages: { type: 'string' } }, strict: false }).values;
  if (packagesFolder === true) throw inputError('--packages needs a folder.');
  const folder = packagesFolder ? resolve(packagesFolder) : cachePath('webgpu-peers');
  const missing = names.filter((name) => {
    const manifest = join(folder, 'node_modules', name, 'package.json');
    return !existsSync(manifest) || JSON.parse(readFileSync(manifest, 'utf8')).version !== VERSIONS[name];
  });
  if (missing.length > 0) {
    const packageSpecs = missing.map((name) => `${name}@${VERSIONS[name]}`).join(' ');
    const command = `npm install --prefix . --save-exact --ignore-scripts --no-audit --no-fund ${packageSpecs}`;
    if (packagesFolder) throw inputError(`${folder} lacks packages. Run this there: ${command}`);
    process.stderr.write(`Installing ${packageSpecs} into ${folder}\n`);
    mkdirSync(folder, { recursive: true });
    if (spawnSync(command, { cwd: folder, shell: true, stdio: ['ignore', 2, 2] }).status !== 0)
      throw new CoveyError(
        'failed',
        `npm could not install ${packageSpecs}. Name a folder that has them with --packages.`,
      );
  }
  const require = createRequire(join(folder, 'package.json'));
  const modules = [];
  // In turn, since a back end registers itself with the package before it.
  for (const name of names) modules.push(await import(pathToFileURL(require.resolve(name)).href));
  return modules.map((module) => module.default ?? module);
}

/** Covey's own copy of Dawn if there is one, which a bundle lacks. */
export async function loadDawn(): Promise<{ create(flags: string[]): GPU; globals: object }> {
  const name = 'webgpu';
  return import(name).catch(async () => (await loadPackages(name))[0]);
}
