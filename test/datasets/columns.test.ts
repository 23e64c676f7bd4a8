import { describe, expect, test } from 'vitest';
import { listReadingWarnings, listTaskWarnings } from '../../datasets/column-warnings.js';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { partitionRows } from '../../datasets/partition.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { holdOut } from '../../datasets/rows.js';
import { buildSchema, dataSchema, predictionReadOptions } from '../../datasets/schema.js';
import { computeStatistics, mergeStatistics } from '../../datasets/statistics.js';
import { parseDate } from '../../datasets/tables/dates.js';
import { findIdentifierKind } from '../../datasets/tables/identifiers.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { cellsOf, csvOf, inputsOf, read, schemaOf, visits } from '../support/tables.js';

const tableOf = (name, cells, options) =>
  read(csvOf(cells.map((cell, i) => ({ [name]: cell, label: i % 2 }))), options);
const statisticsOf = (train, options) => computeStatistics({ train }, createReadOptions(options));
const times = (count, ...cells) => range(count).flatMap(() => cells);
const PEOPLE = ['Ada King', 'Émile Roux', 'Li Wei', "Sean O'Neil", 'Ng, Ann B.', 'Tom Hill', 'Eva Berg', 'Jo Day'];

describe('identifiers', () => {
  test.each([
    ['name', 'Surname', (i) => ['King', 'Roux'][i % 2]],
    ['name', 'patientName', (i) => `anon ${i % 3}`],
    ['name', 'seen_by', (i) => PEOPLE[i % 8]],
    ['name', 'who', (i) => ['LINDQVIST, Ingrid', 'ROUX, Émile'][i % 2]],
    ['name', 'who', (i) => ['Dr. Lindqvist', 'Mrs Roux'][i % 2]],
    ...['Pt name', 'Patient full name (legal)', 'Seen by', 'Next of kin'].map((name) => [
      'name',
      name,
      (i) => ['Ada', 'Li'][i % 2],
    ]),
    ['contact', 'Post code / ZIP', (i) => `LS${i % 3} 4AB`],
    ['id', 'Hospital number', (i) => 7_700_000 + (i % 4)],
    ['id', 'MRN at admission', (i) => 7_700_000 + (i % 4)],
    ['id', 'PassengerId', (i) => 7 * i],
    ['id', 'patient_nbr', (i) => 80_000_000 + (i % 4) * 977],
    ['id', 'MRN', (i) => (i % 3 ? 1000 + i : `X${i}`)],
    ['id', 'No', (i) => i + 1],
    ['id', 'ref', (i) => `P-${100 + (i % 10)}`],
    ['id', 'token', (i) => `123e4567-e89b-12d3-a456-4266141740${10 + (i % 2)}`],
    ['contact', 'from', (i) => `user${i % 2}@example.org`],
    ['contact', 'reach', (i) => ['+44 20 7946 0958', '(212) 555-0147', '212-555-0199'][i % 3]],
    ['contact', 'mobile', (i) => 7_700_900_000 + 4096 * (i % 3)],
    ['contact', 'Home address', (i) => `${i % 3} Long Road, Leeds`],
    ['contact', 'zip_code', (i) => 74_100 + (i % 3)],
    ['contact', 'host', (i) => `192.0.2.${i % 3}`],
    ['date', 'born', (i) => `1988-07-1${i % 2}`],
    ['date', 'seen', (i) => `${1 + (i % 2)}/2/24`],
    ['date', 'logged', (i) => `Tue Mar 5 10:${10 + i}:00 UTC 2024`],
    ['date', 'at', (i) => 1_700_000_000 + 86_400 * i],
    ['date', 'admit_date', (i) => 20_240_101 + 100 * (i % 3)],
  ])('a column of the kind %s, named %s, is withheld', async (reason, name, cell) => {
    const { leftOut, statistics } = statisticsOf(await tableOf(name, range(30).map(cell)));
    expect(leftOut).toEqual([{ name, reason }]);
    expect(statistics.columns).toEqual([{ numbers: 0, mean: 0, deviation: 0, strings: 0, words: 0, values: [] }]);
  });

  test.each([
    ['grid', (i) => i],
    ['education_num', (i) => i % 16],
    ['has_id', (i) => ['yes', 'no'][i % 2]],
    ['contact', (i) => ['cellular', 'telephone'][i % 2]],
    ['word_freq_address', (i) => i / 7],
    ['product_name', (i) => ['Desk Lamp', 'Sofa'][i % 2]],
    ['email', (i) => `Dear friend, you have won ${i} prizes`],
    ['income', (i) => ['10000-20000', '20000-50000'][i % 2]],
    ['diagnosis', (i) => `${'EIJK'[i % 4]}${110 + i}`],
    ['diagnosis', (i) => PEOPLE[i % 8]],
    ['reason', (i) => `${['Heart', 'Renal', 'Liver', 'Septic', 'Toxic'][i % 5]} ${['Failure', 'Shock'][i % 2]}`],
    ['drug name', (i) => ['Aspirin', 'Heparin'][i % 2]],
    ['birth_year', (i) => 1950 + 2 * i],
    ['version', (i) => `1.2.1${i % 3}`],
  ])('a column named %s is not taken for one', async (name, cell) => {
    const { columns } = await tableOf(name, range(30).map(cell));
    expect(findIdentifierKind(columns[0])).toBeUndefined();
  });

  test('a type in the job brings such a column back', async () => {
    const options = { types: { ward_id: 'category' } };
    const table = await tableOf('ward_id', times(5, 12, 14), options);
    expect(schemaOf([table], options).columns[0].values).toEqual(['12', '14']);
  });

  test('an address among other categories is withheld', async () => {
    const table = await tableOf('source', times(5, 'web', 'shop', 'ada@example.org'));
    expect(schemaOf([table]).columns[0].values).toEqual(['shop', 'web']);
  });

  test('a type lets contact details through only if the whole column holds them', async () => {
    const options = { types: { source: 'category' } };
    const valuesOf = async (...cells) =>
      schemaOf([await tableOf('source', times(5, ...cells), options)], options).columns[0].values;
    expect(await valuesOf('GP', 'Self', 'Web', 'ada@example.org', '+44 20 7946 0958')).toEqual(['GP', 'Self', 'Web']);
    expect(await valuesOf('a@example.org', 'b@example.org')).toHaveLength(2);
  });

  test('a column that one site withholds is left out for all', async () => {
    const site = (names) => read(csvOf(range(40).map((i) => ({ who: names[i % names.length], x: i % 7, y: i % 2 }))));
    expect(schemaOf([await site(PEOPLE.slice(0, 2)), await site(PEOPLE)])).toMatchObject({
      unused: ['who'],
      shape: [1],
    });
  });

  test('addresses are not sent as labels just because they are in the last column', async () => {
    const table = await read('x,from\n1,a@example.org\n2,b@example.org\n');
    expect(() => statisticsOf(table)).toThrow('column "from" is taken for the label, and holds contact details');
  });
});

describe('with data.entity', async () => {
  const table = await read(csvOf(visits(0, 30)), { entity: 'MRN' });

  test('the column is no feature', () => {
    expect(table.columns.map(({ name }) => name)).not.toContain('mrn');
  });

  test('a hold-out takes whole entities', () => {
    const { train, test } = holdOut({ train: table }, 0.2, new SeededRandom(1));
    expect(test.labels).toHaveLength(60);
    expect(train.labels).toHaveLength(240);
    expect(test.entities.filter((entity) => train.entities.includes(entity))).toEqual([]);
  });

  test('a site with one entity holds nothing out', async () => {
    const train = await read(csvOf(visits(0, 1)), { entity: 'mrn' });
    expect(holdOut({ train }, 0.9, new SeededRandom(1)).test).toBeUndefined();
  });

  test.each([{ name: 'iid' }, { name: 'shards', perClient: 2 }, { name: 'dirichlet', alpha: 0.5, minSize: 10 }])(
    'the partition $name gives each entity to one client',
    (partition) => {
      const parts = partitionRows(table, partition, 4, new SeededRandom(1));
      expect(parts.flat().sort((a, b) => a - b)).toEqual(range(300));
      expect(parts.flatMap((rows) => [...new Set(rows.map((row) => table.entities[row]))])).toHaveLength(30);
    },
  );

  test('minCount counts entities', async () => {
    const rows = [...times(9, { who: 1, drug: 'rare' }), ...range(5).map((i) => ({ who: 2 + i, drug: 'usual' }))];
    const train = await read(csvOf(rows.map((row, i) => ({ ...row, y: i % 2 }))), { entity: 'who' });
    expect(statisticsOf(train).statistics.columns[0].values).toEqual([['usual', 5]]);
  });

  test('long ids stay apart, and a row with none is an error', async () => {
    const ids = ['9007199254740992', '9007199254740993'];
    expect((await read(`who,x,y\n${ids[0]},1,a\n${ids[1]},2,b\n`, { entity: 'who' })).entities).toEqual(ids);
    await expect(read('who,x,y\n7,1,a\n,2,b\n', { entity: 'who' })).rejects.toThrow('line 3, column "who": the value');
  });

  test('a test file that shares entities gets a warning', () => {
    const warnings = listReadingWarnings({ train: table, test: table }, createReadOptions({ entity: 'mrn' }));
    expect(warnings).toEqual([expect.stringContaining('shares 30 values of "mrn" with the test rows')]);
  });
});

describe('with declared features and labels', () => {
  const features = [
    { name: 'age', type: 'number' },
    { name: 'ward', type: 'category' },
    { name: 'hours', type: 'number', optional: true },
  ];
  const options = { label: 'event', labels: ['no', 'yes'], features, minCount: 1 };

  test('a file is told all that differs, and the server only names from the job', async () => {
    const more = { ...options, features: [...features, { name: 'sex', type: 'category' }] };
    const error = await read('agee,hours,sex,event\n1,many,f,no\n2,few,f,maybe\n3,4,m,Yes\n', more).catch((e) => e);
    expect(error.message).toContain('It lacks the columns "age", "ward". Its other columns are "agee".');
    expect(error.message).toContain(
      'line 2, column "hours": "many" is not a number. That column has 1 more such cell.',
    );
    expect(error.message).toContain('line 3, column "event": "maybe" is not among data.labels');
    expect(error.message).toContain('The labels that the job lacks are "maybe", "Yes".');
    expect(error.message.split('\n')).toHaveLength(5);
    expect(error.reason).toBe(
      'its data lacks the columns "age", "ward", and has cells that do not fit in the columns "hours", "event"',
    );
  });

  test.each([
    ['CSV', 'secret,event,WARD,age\nx,no,3,40\n'],
    ['JSON Lines', '{"secret":"x","event":"no","ward":3,"age":40}'],
  ])('in %s an extra column is not read or named, and an optional one is missing', async (_, content) => {
    const train = await read(content, { ...options, missing: 'drop' });
    expect(cellsOf(train)).toEqual([[40, '3', null, 'no']]);
    expect(JSON.stringify(statisticsOf(train, options))).not.toContain('secret');
    expect(listReadingWarnings({ train }, createReadOptions(options))).toEqual([
      'a.csv: these columns are not used: "secret".',
      'a.csv lacks the column "hours", so those values count as missing.',
    ]);
  });

  test('two columns may share a name, unless it has a role', async () => {
    const train = await read('age,ward,event,secret,Secret\n1,a,no,x,y\n', options);
    expect(JSON.stringify(statisticsOf(train, options))).not.toMatch(/secret/i);
    await expect(read('age,ward,event,Age\n1,a,no,2\n', options)).rejects.toThrow('two columns are named "Age"');
  });

  test('codes that are the same number get a warning', async () => {
    const { warnings } = await read('age,ward,event\n1,250.1,no\n1.0,250.10,no\n', options);
    expect(warnings).toEqual([expect.stringContaining('"250.1" and "250.10" are the same number')]);
  });

  test('an optional field is read even if it first appears late', async () => {
    const lines = `${'{"age":1,"ward":"a","event":"no"}\n'.repeat(1001)}{"age":1,"ward":"a","event":"no","Hours":8,"x":1}`;
    expect(cellsOf(await read(lines, options)).at(-1)).toEqual([1, 'a', 8, 'no']);
  });

  test("an app's examples may leave an optional field out, and no other", () => {
    const collector = new ExampleCollector('the app', createReadOptions(options), {});
    collector.add({ age: 1, ward: 'a', event: 'no', extra: 1 }, 1);
    collector.add({ age: 2, ward: 'a', event: 'yes', hours: 8 }, 2);
    expect(() => collector.add({ ward: 'a', event: 'no' }, 3)).toThrow('Example 3: it has no "age"');
    expect(() => collector.add({ age: 1, ward: 'a', event: 'maybe' }, 4)).toThrow('"maybe" is not among data.labels');
    expect(cellsOf(collector.rows)).toEqual([
      [1, 'a', null, 'no'],
      [2, 'a', 8, 'yes'],
    ]);
  });

  test('the model has an output for each label, and predicts rows without an optional column', async () => {
    const ordered = { ...options, labels: ['yes', 'no'], asGiven: true };
    const schema = schemaOf([await read('age,ward,hours,event\n10,a,1,no\n30,a,3,no\n', ordered)], ordered);
    expect(schema.classes).toEqual(['yes', 'no']);
    const stored = dataSchema.parse(JSON.parse(JSON.stringify(schema)));
    expect(inputsOf(await read('ward,age\na,30\n', predictionReadOptions(stored)), stored).x).toEqual([1, 1, 0, 0, 1]);
  });

  test('data.ignore and data.types amend the features', () => {
    expect(createReadOptions({ features, ignore: ['Ward'], types: { hours: 'category' } }).features).toEqual([
      { name: 'age', type: 'number' },
      { name: 'hours', type: 'category', optional: true },
    ]);
  });
});

test('a schema can be read back if the file had a column with no name', async () => {
  expect(dataSchema.safeParse(schemaOf([await read(',x,y\n0,5,a\n1,7,b\n')])).error).toBeUndefined();
});

describe('class codes of 1,000 and more', () => {
  const site = (labels) => read(csvOf(labels.map((y, i) => ({ x: i % 7, y }))));

  test.each([4, 1])('are classes, though a site has only %i rows of each', async (rows) => {
    const sites = [await site(times(200, 1001, 2002)), await site(times(rows, 1001, 2002))];
    expect(schemaOf(sites)).toMatchObject({ classes: ['1001', '2002'] });
  });

  test('are measurements if many rows say so, with a warning', async () => {
    const sites = [await site(times(4, 1001, 2002)), await site(range(50).map((i) => 1000 + 37 * i))];
    const pooled = mergeStatistics(sites.map((train) => statisticsOf(train)));
    const schema = buildSchema(pooled, createReadOptions());
    expect(schema.target).toBeDefined();
    expect(listTaskWarnings(pooled, schema, createReadOptions())).toEqual([
      expect.stringContaining('for measurements'),
    ]);
  });
});

describe('outliers', () => {
  const cells = [...times(100, -1, 0, 1), 999_999, 999_999];

  test('get a warning that names the column', async () => {
    const warnings = listReadingWarnings({ train: await tableOf('lactate', cells) }, createReadOptions());
    expect(warnings).toEqual([expect.stringContaining('"lactate" has 2 values far from all its others')]);
  });

  test("at one site do not set the others' scale under robust scaling, and are clipped", async () => {
    const sites = [await tableOf('x', times(100, -1, 0, 1)), await tableOf('x', cells)];
    const { x } = inputsOf(sites[1], schemaOf(sites, { scale: 'robust' }));
    expect(x[2]).toBeCloseTo(Math.sqrt(1.5), 5);
    expect(x.at(-1)).toBe(10);
  });

  test.each([[times(1, 5)], [[...times(99, 0), 1]], [[...times(90, 0), ...range(10).map((i) => 1000 * (i + 1))]]])(
    'are not found in a constant, a rare flag or a sparse column: %#',
    async (values) => {
      const table = await tableOf('x', values);
      expect(statisticsOf(table, { scale: 'robust' })).toEqual(statisticsOf(table));
    },
  );
});

describe('letter case', () => {
  test('does not make two categories, within a site or between sites', async () => {
    const sites = [await tableOf('sex', times(3, 'Male', 'male', 'Male')), await tableOf('sex', times(5, 'MALE', 'f'))];
    const schema = schemaOf(sites);
    expect(schema.columns[0].values).toEqual(['Male', 'f']);
    expect(inputsOf(await tableOf('sex', ['mAle', 'F']), schema).x).toEqual([1, 0, 0, 0, 1, 0]);
  });

  test('counts in a case-sensitive feature', async () => {
    const options = { features: [{ name: 'allele', type: 'category', caseSensitive: true }] };
    const table = await tableOf('allele', times(5, 'a', 'A'), options);
    expect(inputsOf(table, schemaOf([table], options)).x.slice(0, 6)).toEqual([0, 1, 0, 1, 0, 0]);
  });

  test('counts for a stored model that was trained so', async () => {
    const columns = [{ name: 'sex', type: 'category', values: ['Male', 'male'] }];
    const schema = dataSchema.parse({ kind: 'table', shape: [3], classes: ['0', '1'], columns });
    expect(inputsOf(await tableOf('sex', ['Male', 'male', 'MALE']), schema).x).toEqual([1, 0, 0, 0, 1, 0, 0, 0, 1]);
  });
});

describe('dates', () => {
  const days = (iso) => Date.parse(iso) / 86_400_000;

  test.each([
    ['2024-03-25', '2024-03-25'],
    ['2024/3/25', '2024-03-25'],
    ['2024-03', '2024-03-01'],
    [20_240_325, '2024-03-25'],
    [202_403_250_830, '2024-03-25T08:30Z'],
    [20_240_325_083_015, '2024-03-25T08:30:15Z'],
    ['25.03.2024', '2024-03-25'],
    ['3/25/2024 6:30 PM', '2024-03-25T18:30Z'],
    ['25-Mar-2024', '2024-03-25'],
    ['March 25th, 1961', '1961-03-25'],
    ['2024-03-25T18:30:00.000Z', '2024-03-25T18:30Z'],
    ['2024-03-25 20:00:00+01:30', '2024-03-25T18:30Z'],
    ['Mon, 25 Mar 2024 13:30:00 -0500', '2024-03-25T18:30Z'],
    ['Mon Mar 25 18:30:00 UTC 2024', '2024-03-25T18:30Z'],
    [1_711_391_400, '2024-03-25T18:30Z'],
    [1_711_391_400_000, '2024-03-25T18:30Z'],
  ])('%s is %s', (cell, iso) => {
    expect(parseDate(cell).days).toBeCloseTo(days(iso), 8);
  });

  test.each([
    ['01/02/2024', 'could start with the day or with the month. Set data.dayFirst'],
    ['25/02/24', 'does not say its century'],
    ['2023-02-29', 'is not a date'],
    ['2024-01-01 10:61', 'is not a date'],
    ['2024-01-01 10:00 CST', 'names its time zone'],
    ['25032024', 'is not a Unix time'],
    ['20241325083000', 'is not a Unix time'],
    ['45000', 'is not a Unix time'],
  ])('%s is refused', async (cell, problem) => {
    await expect(tableOf('day', [cell], { types: { day: 'date' } })).rejects.toThrow(
      `a.csv, line 2, column "day": "${cell}" ${problem}`,
    );
  });

  test.each([
    ['25/03/2024', '03/25/2024'],
    ['202403250830', '202413250830'],
  ])('a column with both %s and %s is refused', async (...cells) => {
    await expect(tableOf('day', cells, { types: { day: 'date' } })).rejects.toThrow("the column's dates one way");
  });

  test('data.dayFirst settles the order, also for prediction', async () => {
    const options = { types: { day: 'date' }, dayFirst: true };
    const schema = schemaOf([await tableOf('day', ['01/02/2024', '02/01/2024'], options)], options);
    const { columns } = await read('day\n01/02/2024\n', predictionReadOptions(schema));
    expect(columns[0].numberAt(0)).toBe(days('2024-02-01'));
  });

  test('a date is a scaled number, and its place in the year, the week and the day', async () => {
    const options = { types: { day: 'date' } };
    const table = await tableOf('day', ['1970-01-01', '1970-01-08 06:00'], options);
    const wave = (turns) => [Math.sin(2 * Math.PI * turns), Math.cos(2 * Math.PI * turns)];
    const wanted = [-1, 0, 1, 0, 1, 0, 1, 1, ...wave(7.25 / 365.2425), ...wave(0.25 / 7), 1, 0];
    expect(inputsOf(table, schemaOf([table], options)).x).toEqual(wanted.map((value) => expect.closeTo(value, 5)));
  });
});

test('a marker of missing values matches as a float32, and with a decimal comma', async () => {
  const options = { missingValues: [-999.9] };
  const collector = new ExampleCollector('floats', createReadOptions(options), {});
  collector.add({ features: Float32Array.of(-999.9, 2), label: 'a' }, 1);
  expect(cellsOf(collector.rows)).toEqual([[null, 2, 'a']]);
  expect(cellsOf(await read('x;z;y\n-999,9;2,5;a\n', options))).toEqual([[null, 2.5, 'a']]);
});
