// Runs a Node script with a WebGPU adapter: the machine's own, or else a software driver kept in a cache folder.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createCondaEnvironment } from './conda.mjs';
import { run } from './project.mjs';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'covey');
const succeeds = (command, args, options) =>
  spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options }).status === 0;
const listFiles = (folder, pattern) =>
  (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));

/** Lavapipe is several times faster than SwiftShader. Debian 12's own is too old for Dawn. */
const drivers = [
  {
    name: 'lavapipe',
    libraries: 'lib',
    manifests: 'share/vulkan/icd.d',
    fetch: (folder) => createCondaEnvironment(folder, ['mesa-lavapipe>=25', 'libvulkan-loader']),
  },
  {
    name: 'swiftshader',
    libraries: 'usr/lib/chromium',
    manifests: 'usr/lib/chromium',
    // With package lists of its own, apt needs no root.
    fetch(folder) {
      mkdirSync(join(folder, 'lists', 'partial'), { recursive: true });
      const apt = (...args) =>
        succeeds(
          'apt-get',
          ['-qq', '-o', `Dir::State::Lists=${join(folder, 'lists')}`, '-o', `Dir::Cache=${folder}`, ...args],
          { cwd: folder },
        );
      return (
        apt('update') &&
        apt('download', 'chromium-common') &&
        listFiles(folder, /\.deb$/).every((file) => succeeds('dpkg', ['-x', file, folder]))
      );
    },
  },
];

function driverEnvironment({ name, libraries, manifests }) {
  const [manifest] = listFiles(join(cache, name, manifests), /icd.*\.json$/);
  const libraryPath = [join(cache, name, libraries), process.env.LD_LIBRARY_PATH].filter(Boolean).join(delimiter);
  return manifest && { ...process.env, VK_ICD_FILENAMES: manifest, LD_LIBRARY_PATH: libraryPath };
}

const hasAdapter = (env) =>
  env &&
  spawnSync(process.execPath, ['dist/kernels/node/webgpu-probe-main.js'], { env, encoding: 'utf8' }).stdout.includes(
    '"found":true',
  );

const findCachedDriver = () => drivers.map(driverEnvironment).find(hasAdapter);

function fetchDriver() {
  for (const driver of drivers) {
    const folder = join(cache, driver.name);
    console.error(`No WebGPU adapter. Fetching ${driver.name} into ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    if (driver.fetch(folder) && hasAdapter(driverEnvironment(driver))) return driverEnvironment(driver);
  }
  return undefined;
}

async function findAdapter() {
  if (hasAdapter(process.env)) return process.env;
  if (process.platform !== 'linux') return undefined;
  const { withLock } = await import('../dist/shared/node/lock.js');
  // Looking takes the lock too: another run may be halfway through fetching a driver.
  return withLock(join(cache, 'driver-lock'), async () => findCachedDriver() ?? fetchDriver());
}

const env = await findAdapter();
if (!env) {
  const warn = () =>
    console.error(
      `\n${'!'.repeat(80)}\n!! NO WEBGPU ADAPTER could be found or fetched. THE WEBGPU KERNELS ARE NOT TESTED.\n${'!'.repeat(80)}\n`,
    );
  warn();
  if (process.env.CI && process.env.CI !== 'false') process.exit(1);
  process.on('exit', warn);
}
run(process.execPath, process.argv.slice(2), {
  stdio: 'inherit',
  env: env ?? { ...process.env, COVEY_TEST_WITHOUT_WEBGPU: '1' },
});
