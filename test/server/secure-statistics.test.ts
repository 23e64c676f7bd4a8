import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { runFileSite } from '../../client/node/site.js';
import { parseInvitation } from '../../federation/invitation.js';
import {
  buildLookupTable,
  CELL_WIDTHS,
  countCells,
  decodeLookupTable,
} from '../../federation/statistics/bloom-lookup-table.js';
import { fromMultiword, toMultiword } from '../../federation/statistics/multiword-integers.js';
import { readStatistics } from '../../server/storage/statistics-file.js';
import { range, total } from '../../shared/math.js';
import { engineOf } from '../support/engines.js';
import { failing, recorder, serve, upTo } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { wiretap } from '../support/methods.js';
import { csvOf, loans, read, schemaOf } from '../support/tables.js';

/** Site a has an outlier and a town of one row, b has only one label, and c has its columns in another order. */
const records = {
  a: [...loans(60, 'a'), { ...loans(1, 0)[0], town: 'Tinyville', age: 1e12 }],
  b: loans(120, 'b').filter(({ repaid }) => repaid === 'no'),
  c: loans(60, 'c').map(({ note, town, age, weight, repaid }) => ({ note, town, age, weight: -weight, repaid })),
  d: loans(60, 'd'),
};
const tables = Object.fromEntries(
  await Promise.all(Object.entries(records).map(async ([id, rows]) => [id, await read(csvOf(rows))])),
);
const job = (count, secureAggregation) => ({
  rounds: 1,
  model: 'linear',
  clients: { count },
  privacy: { secureAggregation },
});
const enter = (server, id, options) => server.client(id, { data: { train: tables[id] }, ...options });

test('a secure sum gives the schema and the model of a plain run, and no site shows its own statistics', async () => {
  const outcome = async (secure) => {
    const server = await serve(job(3, secure));
    const traffic = [];
    for (const id of 'abc') enter(server, id, { wrap: wiretap(traffic) });
    const { instance, modelSha256 } = await server.finished;
    const sent = JSON.stringify(traffic.map(({ up }) => up));
    return { schema: instance.schema, modelSha256, statistics: await readStatistics(server.out), sent };
  };
  const plain = await outcome(false);
  const secure = await outcome(true);
  expect(plain.schema).toEqual(schemaOf([tables.a, tables.b, tables.c]));
  expect(secure.schema).toEqual(plain.schema);
  expect(secure.modelSha256).toEqual(plain.modelSha256);
  expect(secure.statistics.columns[2]).toEqual(plain.statistics.columns[2]);
  expect(secure.statistics.columns[2]).toMatchObject({ name: 'town', withheld: 1 });

  const told = ({ sent }) => ['"Köln"', '"yes"', '"mean"', 'Tinyville'].filter((text) => sent.includes(text));
  expect(told(plain)).toEqual(['"Köln"', '"yes"', '"mean"']);
  expect(told(secure)).toEqual([]);
});

test('a site that fails is left out of the statistics', async () => {
  const server = await serve({ ...job(4, true), method: 'stats' });
  for (const id of 'abc') enter(server, id);
  enter(server, 'd', { wrap: failing });
  expect((await server.finished).instance.schema).toEqual(schemaOf([tables.a, tables.b, tables.c]));
});

test('a server that stops while unmasking the statistics takes up the same sum, and asks for no second', async () => {
  const first = await serve(job(3, true));
  const said = recorder();
  const stalled = [...'abc'].map((id) =>
    enter(first, id, { wrap: upTo(id === 'a' ? '-' : 'unmask', said.onEvent, { ofStatistics: true }) }),
  );
  await said.sees({ stage: 'unmask' });
  for (const client of stalled) client.kill();
  await first.close();

  const second = await serve(job(3, true), { out: first.out, homes: first.homes });
  const later = recorder();
  for (const id of 'abc') enter(second, id, { wrap: upTo('-', later.onEvent, { ofStatistics: true }) });
  expect((await second.finished).instance.schema).toEqual(schemaOf([tables.a, tables.b, tables.c]));
  expect(later.events[0].stage).toBe('unmask');
});

test('an error in a file gives its line and column at the site, and the server hears none of it', async () => {
  const server = await serve({ ...job(1, false), data: { missing: 'refuse' } });
  const folder = scratch({ 'secret.csv': 'dose,ill\n1.5,a\n,b\n' });
  const site = { data: join(folder, 'secret.csv'), state: join(folder, 'state'), onEvent() {} };
  await expect(
    runFileSite({ ...site, invitation: parseInvitation(server.address), engine: await engineOf('cpu') }),
  ).rejects.toThrow('secret.csv, line 3, column "dose": the value is missing');
  await server.sees({ event: 'declined' });
  expect(JSON.stringify(server.events)).not.toMatch(/secret|dose/);
});

test("the sum of any sites' lookup tables gives back each value's total", () => {
  const site = fc.dictionary(
    fc.oneof(fc.constantFrom('a', 'b'), fc.string({ unit: 'binary', maxLength: 18 })),
    fc.nat(),
  );
  fc.assert(
    fc.property(fc.array(site.map(Object.entries), { minLength: 1, maxLength: 5 }), (sites) => {
      const limbs = sites.map((counts) => toMultiword(buildLookupTable(counts, countCells(100)), CELL_WIDTHS));
      const sum = limbs[0].map((_, i) => total(limbs.map((each) => each[i])));
      const wanted = new Map();
      for (const [key, count] of sites.flat()) wanted.set(key, (wanted.get(key) ?? 0) + count);
      expect(decodeLookupTable(fromMultiword(sum, CELL_WIDTHS))).toEqual(wanted);
    }),
    { seed: 8, numRuns: 40 },
  );
});

test('a lookup table holds what it is sized for, and one that is too full says so', () => {
  const filled = (keys) =>
    decodeLookupTable(
      buildLookupTable(
        range(keys).map((i) => [`key ${i}`, 1]),
        countCells(1000),
      ),
    );
  expect(filled(1000)?.size).toBe(1000);
  expect(filled(2000)).toBeUndefined();
});
