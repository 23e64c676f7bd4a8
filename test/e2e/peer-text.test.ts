import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { covey, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';

test("a column's name reaches the terminals of the server and of other sites with its control characters escaped", async () => {
  const csv = fruitCsv(60, 1);
  // The server warns that it leaves out a column whose values never recur.
  const withIds = csv
    .trim()
    .split('\n')
    .map((line, i) => `${i ? `row${i}` : 'id\x1b]0;title\x07'},${line}`);
  const cwd = scratch({
    'job.yaml': 'rounds: 1\ndata: { label: fruit }\nclients: { count: 2 }',
    'odd.csv': withIds.join('\n').replace('grams', 'grams\x1b[2j\x9b\x07'),
    'plain.csv': fruitCsv(60, 1, { columns: ['farm', 'fruit'] }),
  });
  const options = { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
  const listen = ['--listen', '127.0.0.1:0'];
  const server = start(['server', 'job.yaml', '--out', 'run', '--log', 'log', '--backend', 'cpu', ...listen], options);
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const invitation = (await covey(['invite', '--relay', '--server', 'run'], options)).stdout.trim();
  const relay = start(['relay', invitation, '--out', 'relay', ...listen], options);
  const [, relayAddress] = await relay.sees(/Listening on (\S+)\. /);
  const client = (to, data, name) => covey(['client', to, '--data', data, '--name', name, '--backend', 'cpu'], options);
  const first = client(relayAddress, 'odd.csv', 'first');
  await server.sees(/first joined/);

  const refused = await client(relayAddress, 'plain.csv', 'other');
  expect(refused.stderr).toContain('it lacks the columns');
  expect(refused.stderr).toContain('\\u001b');
  const results = await Promise.all([server.exited, first, client(address, 'odd.csv', 'second')]);
  expect(results[0].stderr).toContain('The column "id\\u001b]0;title\\u0007" is left out');

  const outputs = [...results, refused, relay.output].map(({ stdout, stderr }) => stdout + stderr);
  for (const text of [...outputs, readFileSync(join(cwd, 'log'), 'utf8')]) expect(text).not.toMatch(/(?!\n)\p{Cc}/u);
});
