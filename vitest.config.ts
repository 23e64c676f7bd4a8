import { defineConfig } from 'vitest/config';

// The timeouts only catch hangs: no test asserts a speed.
export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: ['test/slow/**', 'test/services/**'],
          setupFiles: ['test/support/own-cache.ts', 'test/support/fast-equality.ts'],
          // Two files run at once, so a second worker would only take time to start.
          provide: { simulateFlags: ['--workers', '1'] },
          testTimeout: 240_000,
          hookTimeout: 60_000,
        },
      },
      { test: { name: 'services', include: ['test/services/*.test.ts'], testTimeout: 300_000, hookTimeout: 60_000 } },
      { test: { name: 'slow', include: ['test/slow/*.test.ts'], testTimeout: 1_200_000, hookTimeout: 1_200_000 } },
    ],
  },
});
