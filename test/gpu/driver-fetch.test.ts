import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { start } from '../support/cli.js';
import { scratch } from '../support/files.js';

/** Set when the machine has no adapter of its own, and the tests have fetched lavapipe. */
const manifest = process.env.VK_ICD_FILENAMES ?? '';

test.runIf(manifest.includes('lavapipe'))(
  'two first runs at once fetch one software driver, and both get it',
  async () => {
    const installed = resolve(manifest, '../../../..');
    const folder = scratch({
      // It stands in for a download, which takes long enough for the other run to arrive. $5 is the prefix.
      micromamba: `#!/bin/sh\necho fetch >> "$XDG_CACHE_HOME/log"\nsleep 1\nln -s "${installed}" "$5"\n`,
      'print.mjs': 'console.log(process.env.VK_ICD_FILENAMES);',
    });
    chmodSync(join(folder, 'micromamba'), 0o755);
    const env = {
      PATH: folder + delimiter + process.env.PATH,
      XDG_CACHE_HOME: folder,
      VK_ICD_FILENAMES: join(folder, 'no-driver.json'),
    };
    const run = () =>
      start([join(folder, 'print.mjs')], { cwd: packagePath(), main: 'scripts/with-gpu.mjs', env }).exited;

    const runs = await Promise.all([run(), run()]);

    expect(readFileSync(join(folder, 'log'), 'utf8')).toBe('fetch\n');
    for (const { stdout } of runs) expect(stdout).toContain(join(folder, 'covey', 'lavapipe'));
  },
);
