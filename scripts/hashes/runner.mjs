// A child process that runs each job that it is sent, through the public `simulate` entry of the build in its argument.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { readManifest } from '../release.mjs';

const build = process.argv[2];
const entry = createRequire(join(build, 'package.json')).resolve(`${readManifest(build).name}/simulate`);
const { simulate } = await import(pathToFileURL(entry));

process.on('disconnect', () => process.exit());
process.on('message', async ({ job, out }) => {
  const rounds = {};
  const onEvent = ({ event, round, metrics, clientMetrics }) => {
    if (event === 'round') rounds[round] = { metrics, clientMetrics };
  };
  try {
    const { modelSha256 } = await simulate(job, { out, backend: 'cpu', workers: 1, onEvent });
    process.send({ modelSha256, rounds });
  } catch (error) {
    process.send({ error: error.message });
  }
});
