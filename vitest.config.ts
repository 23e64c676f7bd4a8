import { configDefaults, defineConfig } from 'vitest/config';

// docs/testing.md describes the suites. The timeouts only catch hangs: no test asserts a speed.

/** Every suite but `main` is the folder of that name under test/. `main`, which `npm test` runs, is all the others. */
const SUITE_FOLDERS = ['e2e', 'gpu', 'tunings', 'training', 'model', 'slow', 'services'];

const common = {
  globalSetup: ['test/support/setup/scratch-root.ts'],
  // Node loads the build directly, which is several times faster than having Vitest transform it.
  server: { deps: { external: [/\/dist\//] } },
};

/** Suites that need no network, data set or Python. */
const offline = {
  ...common,
  // Files share a worker, so the source is loaded once. A test must therefore undo its spies, stubs and fake timers.
  isolate: false,
  setupFiles: ['close-engines', 'own-cache', 'fast-equality'].map((name) => `test/support/setup/${name}.ts`),
  // Two files run at once, so a second simulation worker would only take time to start.
  provide: { simulateFlags: ['--workers', '1'] },
  testTimeout: 240_000,
  hookTimeout: 60_000,
};

const online = { ...common, setupFiles: ['test/support/setup/close-engines.ts'] };

const folderSuite = (name: string, settings: object) => ({
  test: { name, include: [`test/${name}/*.test.ts`], ...settings },
});

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: [...configDefaults.exclude, ...SUITE_FOLDERS.map((name) => `test/${name}/**`)],
          ...offline,
        },
      },
      folderSuite('e2e', offline),
      folderSuite('gpu', offline),
      folderSuite('tunings', { ...offline, testTimeout: 1_200_000 }),
      folderSuite('training', offline),
      // It replaces modules, so its file needs a worker of its own.
      folderSuite('model', { ...common, testTimeout: 1_200_000 }),
      folderSuite('slow', { ...online, testTimeout: 1_200_000, hookTimeout: 1_200_000 }),
      folderSuite('services', { ...online, testTimeout: 300_000, hookTimeout: 60_000 }),
    ],
  },
});
