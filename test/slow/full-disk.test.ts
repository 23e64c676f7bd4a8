import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { covey, sets, simulated } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';

test.runIf(hasNamespaces)(
  'whichever write finds the disk full, the error says so, and the run then resumes to the same hash',
  async () => {
    const cwd = scratch({
      'job.yaml':
        'method: scaffold\nmodel: { name: mlp, hidden: [48, 48] }\ndata: { path: fruit.csv }\nclients: { count: 2 }',
      'fruit.csv': fruitCsv(100, 1),
    });
    const machine = await host();
    const disk = join(cwd, 'disk');
    mkdirSync(disk);
    machine.sh(`mount -t tmpfs -o size=4m none ${disk}`);
    const run = (rounds) =>
      covey(
        [
          'simulate',
          'job.yaml',
          '--out',
          join(disk, 'run'),
          '--backend',
          'cpu',
          '--workers',
          '1',
          '--json',
          ...sets({ rounds }),
        ],
        { cwd, inside: machine.inside },
      );

    await run(1);
    let full = 0;
    for (let freeKib = 0; ; freeKib += 12) {
      machine.sh(`cat /dev/zero > ${disk}/filler 2> /dev/null || truncate -s -${freeKib}K ${disk}/filler`);
      const { status, stderr } = await run(3);
      if (status === 0) break;
      expect(status, `${freeKib} KiB free`).toBe(1);
      expect(stderr, `${freeKib} KiB free`).toContain('The disk is full.');
      full++;
    }
    expect(full).toBeGreaterThan(4);
    machine.sh(`rm ${disk}/filler`);
    expect((await run(5)).done.modelSha256).toBe(
      (await simulated(cwd, 'job.yaml', ...sets({ rounds: 5 }))).done.modelSha256,
    );
  },
);
