// Real TensorBoard and a real MLflow server, on the loopback of a network that has nothing else.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ensureBaselinePython } from '../../bench/python.js';
import { covey, sets, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';

const MLFLOW = 'http://127.0.0.1:5000';
const TENSORBOARD = 'http://127.0.0.1:6006';
const QUIET = { MLFLOW_DISABLE_TELEMETRY: 'true', DO_NOT_TRACK: 'true', MLFLOW_SERVER_ENABLE_JOB_EXECUTION: 'false' };
const FETCH = 'fetch(process.argv[1], JSON.parse(process.argv[2])).then((reply) => reply.text()).then(console.log)';

// The install takes about a gigabyte.
test.skipIf(process.env.CI || !hasNamespaces)(
  'both show the curves of a run that was resumed twice, and that MLflow was down for at first',
  async () => {
    const python = ensureBaselinePython('mlflow', '3.19.0', ['tensorboard==2.22.0']);
    const { inside } = await host();
    const cwd = scratch({ 'fruit.csv': fruitCsv(200, 1) });
    const startPython = (...args) => start(args, { cwd, inside, env: QUIET, runtime: [python], main: '-m' });
    function request(url, body?) {
      const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
      const command = [...inside, process.execPath, '-e', FETCH, url, JSON.stringify(body ? post : {})];
      return JSON.parse(execFileSync(command[0], command.slice(1), { encoding: 'utf8' }));
    }
    async function simulate(rounds) {
      const job = sets({ rounds, model: 'linear', 'clients.count': 2, 'data.path': 'fruit.csv' });
      const flags = ['--backend', 'cpu', '--workers', '1', '--out', 'run', '--tensorboard', 'logs', '--mlflow', MLFLOW];
      const { status, stderr } = await covey(['simulate', ...job, ...flags], { cwd, inside });
      expect(status, stderr).toBe(0);
      return stderr;
    }

    expect(await simulate(3)).toContain(`Gave up on MLflow at ${MLFLOW}: it cannot be reached (ECONNREFUSED)`);
    const store = ['--backend-store-uri', 'sqlite:///mlflow.db', '--workers', '1'];
    await startPython('mlflow', 'server', '--host', '127.0.0.1', '--port', '5000', ...store).sees(/Uvicorn running/);
    // Its first answer waits for the database to be set up.
    request(`${MLFLOW}/api/2.0/mlflow/experiments/search?max_results=1`);
    await startPython('tensorboard.main', '--logdir', 'logs', '--host', '127.0.0.1', '--port', '6006').sees(/:6006/);
    expect(await simulate(5)).not.toContain('MLflow');
    expect(await simulate(8)).not.toContain('MLflow');

    const lines = readFileSync(join(cwd, 'run', 'metrics.jsonl'), 'utf8')
      .trim()
      .split('\n');
    const curve = lines.map((line) => JSON.parse(line)).map(({ round, metrics }) => [round, metrics.loss]);
    expect(curve).toHaveLength(8);

    const { experiment } = request(`${MLFLOW}/api/2.0/mlflow/experiments/get-by-name?experiment_name=covey`);
    const { runs } = request(`${MLFLOW}/api/2.0/mlflow/runs/search`, { experiment_ids: [experiment.experiment_id] });
    expect(runs.map(({ info }) => [info.run_name, info.status])).toEqual([['run', 'FINISHED']]);
    expect(runs[0].data.params).toContainEqual({ key: 'method.name', value: 'fedavg' });
    const query = `run_id=${runs[0].info.run_id}&metric_key=loss&max_results=100`;
    const { metrics } = request(`${MLFLOW}/api/2.0/mlflow/metrics/get-history?${query}`);
    expect(metrics.map(({ step, value }) => [step, value]).sort((a, b) => a[0] - b[0])).toEqual(curve);

    const tensorBoardRuns = request(`${TENSORBOARD}/data/runs`);
    expect(tensorBoardRuns).toEqual([expect.stringMatching(/^run-[\da-f]{8}$/)]);
    const readCurve = () =>
      request(`${TENSORBOARD}/data/plugin/scalars/scalars?tag=loss&run=${tensorBoardRuns[0]}`).map(
        ([, ...point]) => point,
      );
    // TensorBoard looks for new events every five seconds.
    await expect
      .poll(readCurve, { interval: 2000, timeout: 120_000 })
      .toEqual(curve.map(([round, loss]) => [round, Math.fround(loss)]));
  },
);
