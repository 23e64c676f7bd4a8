import { readFileSync } from 'node:fs';
import { describeModel } from '../../domains/classification/predictors.js';
import { resolveJob } from '../../jobs/resolve.js';
import { packagePath } from '../../shared/node/files.js';
import { runInMemory } from '../../testing/index.js';

/** Written by test/fixtures/regression_oracle.py. */
export const ORACLE = JSON.parse(readFileSync(packagePath('test', 'fixtures', 'regression.json'), 'utf8'));

const [header, ...lines] = readFileSync(packagePath('examples', 'patients.csv'), 'utf8').trim().split('\n');
const names = header.split(',');

export const PATIENTS = lines.map((line) =>
  Object.fromEntries(line.split(',').map((cell, i) => [names[i], Number.isNaN(Number(cell)) ? cell : Number(cell)])),
);

export const FEATURES = ['age', 'smoker', 'stage', 'albumin'];

/** Each hospital's rows, with only these columns. */
export function splitByHospital(columns, patients = PATIENTS) {
  const sites = {};
  for (const patient of patients) {
    sites[patient.hospital] ??= [];
    sites[patient.hospital].push(Object.fromEntries(columns.map((name) => [name, patient[name]])));
  }
  return sites;
}

/**
 * Runs a job on all of the sites' rows. `table` has each term's line of the coefficients, by its columns' names. `wrap`
 * may change the method.
 */
export async function runStudy({ wrap = (method) => method, ...job }, clients) {
  const { definition } = await resolveJob(job);
  const setups = [];
  const create = (setup) => {
    setups.push(setup);
    return wrap(definition.create(setup));
  };
  const events = [];
  const result = await runInMemory(
    { ...job, data: { testFraction: 0, ...job.data } },
    { clients, plugins: [{ ...definition, create }], onEvent: (event) => events.push(event) },
  );
  const [{ model, schema }] = setups;
  const [coefficients] = describeModel(model, result.model);
  return {
    ...result,
    warnings: events.filter(({ event }) => event === 'warning').map(({ message }) => message),
    table: coefficients && Object.fromEntries(toRecords(coefficients).map((line) => [line.term, line])),
    notes: coefficients?.notes,
    trained: { model, weights: result.model, schema },
    statistics: events.find(({ event }) => event === 'round').tables?.statistics,
  };
}

export const toRecords = ({ columns, rows }) =>
  rows.map((row) => Object.fromEntries(columns.map((name, i) => [name, row[i]])));

/** Fits the patients' rows, hospital by hospital. `data` names the outcome. */
export function fitPatients(method, data, { patients = PATIENTS, features = FEATURES, ...job } = {}) {
  const outcomes = [data.label, data.time, data.event].filter(Boolean);
  return runStudy(
    { method, data: { minCount: 1, ...data }, ...job },
    splitByHospital([...features, ...outcomes], patients),
  );
}
