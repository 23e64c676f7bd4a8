import { join } from 'node:path';
import { sets, start } from './cli.js';
import { fruitCsv, scratch } from './files.js';

const files = {
  'job.yaml':
    'rounds: 6\nmodel: { name: mlp, hidden: [16] }\ndata: { label: fruit }\nclients: { count: 3 }\ntrain: { epochs: 2, batchSize: 8 }',
  'north.csv': fruitCsv(150, 1, { kinds: ['apple', 'lime'] }),
  'south.csv': fruitCsv(120, 2, { kinds: ['lime', 'plum'], columns: ['fruit', 'noise', 'acid', 'grams'] }),
  'west.csv': fruitCsv(90, 3),
  'test.csv': fruitCsv(100, 4),
  'bad.csv': 'grams,acid,noise,fruit\n1,2,3,plum\n1,sour,3,plum\n',
};
export const SITES = ['north', 'south', 'west'];

/** Starts `covey server` on a job for the three sites. `client` starts `covey client` with a site's file. */
export async function startDeployment(settings = {}) {
  const cwd = scratch(files);
  const options = { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
  const serve = (listen) =>
    start(
      ['server', 'job.yaml', '--out', 'run', '--listen', listen, '--backend', 'cpu', '--json', ...sets(settings)],
      options,
    );
  const server = serve('127.0.0.1:0');
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const client = (site, ...flags) =>
    start(['client', address, '--data', `${site}.csv`, '--backend', 'cpu', '--json', ...flags], options);
  return { cwd, server, address, client, restartServer: () => serve(address) };
}
