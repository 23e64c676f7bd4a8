// Writes test/fixtures/release-surface/ from a build of the release. Run it again only when the release changes.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildRelease, PROJECT_ROOT } from './release.mjs';
import { resolveSampleJobs } from './surface/jobs.mjs';
import { describeTypes } from './surface/types.mjs';

const release = buildRelease();
const folder = join(PROJECT_ROOT, 'test/fixtures/release-surface');
mkdirSync(folder, { recursive: true });

const write = (name, content) => writeFileSync(join(folder, name), content);
const runNode = (script, ...args) => execFileSync(process.execPath, [join(PROJECT_ROOT, script), ...args]);
/** One item a line. */
const formatList = (items) => `[\n${items.map((item) => JSON.stringify(item)).join(',\n')}\n]`;

const { entries, exports, nodes } = describeTypes(release);
write(
  'types.json',
  `{"entries":${JSON.stringify(entries)},\n"exports":${JSON.stringify(exports, null, 1)},\n"nodes":${formatList(nodes)}}\n`,
);
write('cli.json', runNode('scripts/surface/print-cli.mjs', release));
write(
  'protos.binpb',
  runNode(
    'node_modules/@bufbuild/buf/bin/buf',
    'build',
    join(release, 'protos'),
    '--exclude-source-info',
    '--output',
    '-',
  ),
);
write('jobs.json', `${formatList(await resolveSampleJobs(release))}\n`);
