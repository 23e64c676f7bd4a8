import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { recorder } from './federation.js';

/**
 * A stand-in for an MLflow server, on loopback, with the calls and limits that Covey meets. test/slow/trackers.test.ts
 * has the real one. `intercept(request, response, path)` may answer first, or never, and then returns true.
 */
export async function startMockMlflow() {
  const mock = { ...recorder(), experiments: [], runs: [], intercept: undefined, url: '' };
  const fail = (status, code) => ({ status, error_code: code });
  const handlers = {
    'experiments/get-by-name'({ experiment_name: name }) {
      if (!mock.experiments.includes(name)) return fail(404, 'RESOURCE_DOES_NOT_EXIST');
      return { experiment: { experiment_id: String(mock.experiments.indexOf(name)), lifecycle_stage: 'active' } };
    },
    'experiments/create'({ name }) {
      if (mock.experiments.includes(name)) return fail(400, 'RESOURCE_ALREADY_EXISTS');
      return { experiment_id: String(mock.experiments.push(name) - 1) };
    },
    'runs/search'({ filter }) {
      const runs = mock.runs.filter(({ tags }) => filter.includes(`'${tags['covey.runId']}'`));
      return runs.length ? { runs: runs.map(describe) } : {};
    },
    'runs/create'({ run_name: name, tags }) {
      const run = {
        id: String(mock.runs.length),
        name,
        status: 'RUNNING',
        tags: toRecord(tags),
        params: {},
        metrics: [],
      };
      mock.runs.push(run);
      return { run: describe(run) };
    },
    'runs/log-batch'({ run_id: id, metrics = [], params = [], tags = [] }) {
      const run = mock.runs[id];
      const entities = [...metrics, ...params, ...tags];
      const hasBadKey = entities.some(({ key }) => !/^[\w. /-]+$/.test(key));
      const changesParam = params.some(({ key, value }) => (run.params[key] ?? value) !== value);
      if (entities.length > 1000 || params.length > 100 || hasBadKey || changesParam)
        return fail(400, 'INVALID_PARAMETER_VALUE');
      run.metrics.push(...metrics);
      Object.assign(run.params, toRecord(params));
      Object.assign(run.tags, toRecord(tags));
      return {};
    },
    'runs/update'({ run_id: id, status }) {
      mock.runs[id].status = status;
      return {};
    },
  };
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, mock.url);
    const path = url.pathname.replace('/api/2.0/mlflow/', '');
    const body = request.method === 'GET' ? Object.fromEntries(url.searchParams) : await json(request);
    if (!mock.intercept?.(request, response, path)) {
      const { status = 200, ...reply } = handlers[path](body);
      response.writeHead(status).end(JSON.stringify(reply));
    }
    mock.onEvent({ path, status: body.status, authorization: request.headers.authorization });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  mock.url = `http://127.0.0.1:${server.address().port}`;
  return mock;
}

const toRecord = (entries) => Object.fromEntries(entries.map(({ key, value }) => [key, value]));
const toEntries = (record) => Object.entries(record).map(([key, value]) => ({ key, value }));
const describe = ({ id, status, tags, params }) => ({
  info: { run_id: id, status },
  data: { tags: toEntries(tags), params: toEntries(params) },
});

/** The steps at which a run of the mock has a metric. */
export const stepsOf = ({ metrics }, name) => metrics.filter(({ key }) => key === name).map(({ step }) => step);
