// Checks and times the WebGPU back end on this machine's adapter, and prints JSON. The portable archive runs this too.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { listDriverEnvironments } from './driver-environments.js';
import type { Part } from './parts.js';
import { BENCHMARK_NAMES, type Findings, mergeFindings, REPORT_FORMAT } from './report.js';

/** By what fraction of the time limit each stage must end, so that one which hangs leaves time for those after it. */
const DEADLINES = { adapter: 0.1, 'self-test': 0.25, benchmark: 0.65, conformance: 1 };

function parseFlags() {
  try {
    const { values } = parseArgs({
      options: {
        json: { type: 'boolean' },
        only: { type: 'string', default: '' },
        python: { type: 'string', default: 'python3' },
        'torch-device': { type: 'string', default: 'cuda' },
        'time-limit': { type: 'string', default: '290' },
      },
    });
    const limitMs = 1000 * Number(values['time-limit']);
    if (!(limitMs > 0 && limitMs < 2 ** 31)) throw inputError('--time-limit needs a number of seconds');
    const torch = { python: values.python, device: values['torch-device'] };
    return { json: values.json, only: new RegExp(values.only), torch, limitMs };
  } catch (error) {
    console.error(
      `${getErrorMessage(error)}. The flags are --json, --only, --python, --torch-device and --time-limit.`,
    );
    process.exit(2);
  }
}

const { json, only, torch, limitMs } = parseFlags();

async function runInChild(label: string, part: Part, env: NodeJS.ProcessEnv): Promise<Findings> {
  const outOfTime = { errors: { [label]: 'It ran out of time. Give a larger --time-limit.' } };
  const timeout = Math.floor(DEADLINES[part.kind] * limitMs - performance.now());
  if (timeout <= 0) return outOfTime;
  console.error(`${(performance.now() / 1000).toFixed(0).padStart(3)} s  ${label}`);
  const child = fork(new URL('part-main.js', import.meta.url), [JSON.stringify([label, part])], {
    env,
    stdio: ['ignore', 2, 2, 'ipc'],
    timeout,
    killSignal: 'SIGKILL',
  });
  let findings: Findings = {};
  child.on('message', (added: Findings) => {
    findings = mergeFindings(findings, added);
  });
  const [status, signal] = await once(child, 'close');
  if (status === 0) return findings;
  const crashed = { errors: { [label]: `Its process ended with ${signal ?? `status ${status}`}.` } };
  return mergeFindings(findings, child.killed ? outOfTime : crashed);
}

/** The first environment that has a hardware adapter, or else the first that has any. */
async function findAdapter() {
  const attempts = [];
  for (const env of listDriverEnvironments()) {
    const findings = await runInChild('adapter', { kind: 'adapter' }, env);
    if (findings.adapter?.software === false) return { env, findings };
    attempts.push({ env, findings });
  }
  return attempts.find(({ findings }) => findings.adapter) ?? attempts[0];
}

const labelConformance = (tuning: string) => `conformance under ${tuning}`;

async function runAllParts(): Promise<Findings> {
  const { env, findings: found } = await findAdapter();
  if (!found.adapter) return found;
  const labels = ['self-test', ...BENCHMARK_NAMES, ...found.adapter.tunings.map(labelConformance)];
  if (!labels.some((label) => only.test(label)))
    return { ...found, errors: { '--only': `It matches none of: ${labels.join(', ')}.` } };
  if (found.adapter.software)
    console.error('The adapter is software that runs on the CPU. Its times say nothing about a real GPU.');

  const calibrated = only.test('self-test') ? await runInChild('self-test', { kind: 'self-test' }, env) : {};
  const pinnedTuning = calibrated.selfTest?.f32?.tuning;
  const timed: Findings[] = [];
  for (const name of BENCHMARK_NAMES.filter((name) => only.test(name)))
    timed.push(await runInChild(name, { kind: 'benchmark', name, pinnedTuning, torch }, env));

  // The cases are tiny, so their time goes to compiling, which needs a core each. Lavapipe need not optimise them.
  const tunings = found.adapter.tunings.filter((tuning) => only.test(labelConformance(tuning)));
  const checked: Findings[] = [];
  const waiting = tunings.entries();
  const checkWaiting = async () => {
    for (const [place, tuning] of waiting) {
      const part = { kind: 'conformance', tuning } as const;
      checked[place] = await runInChild(labelConformance(tuning), part, { GALLIVM_PERF: 'nopt', ...env });
    }
  };
  await Promise.all(range(availableParallelism()).map(checkWaiting));
  return [found, calibrated, ...checked, ...timed].reduce(mergeFindings);
}

const findings = await runAllParts();
const faultyTunings = Object.values(findings.conformance ?? {}).filter(({ failures }) => Object.keys(failures).length);
const passed = !findings.errors && faultyTunings.length === 0;
const machine = { cpu: cpus()[0]?.model, cores: availableParallelism(), node: process.version };
const seconds = Math.round(performance.now() / 1000);
const report = { format: REPORT_FORMAT, passed, seconds, machine, ...findings, ratios: findings.ratios ?? {} };
console.log(JSON.stringify(report, undefined, json ? undefined : 2));
process.exitCode = passed ? 0 : 1;
