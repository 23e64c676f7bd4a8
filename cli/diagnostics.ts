import { existsSync, readFileSync } from 'node:fs';
import type { BackendName } from '../kernels/backend.js';
import { Engine } from '../kernels/engine.js';
import { gradients } from '../kernels/graph/autodiff.js';
import { openThreadBackend } from '../kernels/node/backend-thread.js';
import { findDeviceCacheFault } from '../kernels/node/device-cache.js';
import { probeWebGpu } from '../kernels/node/webgpu-probe.js';
import { getErrorMessage } from '../shared/errors.js';
import { packagePath } from '../shared/node/files.js';
import { isInstalled, readOptionalDependencies } from '../shared/node/optional-packages.js';
import { float32 } from '../shared/tensor/tensor.js';

export interface Diagnostic {
  readonly check: string;
  /** A `note` is something missing that Covey can do without. */
  readonly status: 'ok' | 'note' | 'failed';
  readonly detail: string;
}

/** Older Mesa drivers silently end a shader's loop after 65,535 iterations. */
const LONG_LOOP = 70_000;
/** The gradient of sum(W @ W) at W = [[1, 2], [3, 4]]. */
const EXPECTED_GRADIENT = [7, 11, 9, 13];

async function checkBackend(name: BackendName): Promise<Omit<Diagnostic, 'check'>> {
  const engine = new Engine(await openThreadBackend(name, { retest: true }));
  try {
    const { gradient, lastIndex } = await engine.scope(async (compute) => {
      const workspace = await compute.load({ w: float32([1, 2, 3, 4], [2, 2]) });
      return workspace.step({}, (_, trace) => {
        const w = trace.variable('w');
        return {
          gradient: gradients(w.matmul(w).sum(), { w }).w,
          lastIndex: trace.iota(LONG_LOOP).cast('float32').argmax(),
        };
      })({});
    });
    const { device, advice, selfTest, tuningSummary } = engine.info;
    if (String(gradient.data) !== String(EXPECTED_GRADIENT))
      return { status: 'failed', detail: `${device} computed a wrong gradient. Do not use it.` };
    if (lastIndex.data[0] !== LONG_LOOP - 1)
      return { status: 'failed', detail: `${device} cuts long loops short. Update the driver.` };
    const parts = [device, selfTest && `self-test: ${selfTest}`, tuningSummary && `tuning: ${tuningSummary}`];
    const detail = parts.filter(Boolean).join('; ');
    return advice ? { status: 'note', detail: `${detail}. ${advice}` } : { status: 'ok', detail };
  } finally {
    await engine.close();
  }
}

export function checkNode({
  version,
  platform,
  arch,
}: Pick<NodeJS.Process, 'version' | 'platform' | 'arch'>): Omit<Diagnostic, 'check'> {
  const detail = `${version} on ${platform} ${arch}`;
  const minimum = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).engines.node.replace('>=', 'v');
  if (version.localeCompare(minimum, 'en', { numeric: true }) < 0)
    return { status: 'failed', detail: `${detail}. Covey needs ${minimum} or later.` };
  if (platform !== 'win32') return { status: 'ok', detail };
  if (arch !== 'x64')
    return { status: 'failed', detail: `${detail}. Covey's SQLite has no build for that. Install Node for x64.` };
  return {
    status: 'note',
    detail: `${detail}. Windows ignores file modes, so keep run and state folders where only you can read them.`,
  };
}

// What loads SQLite is imported within its check, so that the others still run where SQLite has no build.
const checks: Record<string, () => Promise<Omit<Diagnostic, 'check'>>> = {
  node: async () => checkNode(process),
  async storage() {
    const { openSqliteRunStore } = await import('../server/storage/sqlite-run-store.js');
    await openSqliteRunStore(':memory:').close();
    return { status: 'ok', detail: 'SQLite opens' };
  },
  async corpus() {
    const { MAIL_FILE } = await import('../datasets/node/load.js');
    return existsSync(MAIL_FILE)
      ? { status: 'ok', detail: 'the embedded e-mails are there' }
      : { status: 'failed', detail: `${MAIL_FILE} is missing. Install Covey again.` };
  },
  async packages() {
    const optional = Object.keys(readOptionalDependencies(packagePath('package.json')));
    const missing = optional.filter((name) => !isInstalled(name));
    return missing.length > 0
      ? { status: 'note', detail: `These optional packages are not installed: ${missing.join(', ')}.` }
      : { status: 'ok', detail: 'every optional package is installed' };
  },
  cpu: () => checkBackend('cpu'),
  async webgpu() {
    const probe = await probeWebGpu();
    if (!probe.found) return { status: 'note', detail: probe.why };
    const diagnostic = await checkBackend('webgpu').catch((error) => ({
      status: 'failed' as const,
      detail: `${getErrorMessage(error)} With auto, Covey computes on the CPU.`,
    }));
    if (diagnostic.status !== 'ok') return diagnostic;
    const choice = probe.software ? '--backend auto uses the CPU, which is faster' : '--backend auto uses it';
    const detail = `${diagnostic.detail}; tensors of up to ${Math.floor(probe.maxBindingBytes / 2 ** 20)} MiB; ${choice}`;
    const cacheFault = await findDeviceCacheFault();
    return cacheFault ? { status: 'note', detail: `${detail}. ${cacheFault}` } : { status: 'ok', detail };
  },
};

/** Checks each part of Covey that depends on the machine. */
export async function* runDiagnostics(): AsyncGenerator<Diagnostic> {
  for (const [check, run] of Object.entries(checks)) {
    const result = await run().catch((error) => ({ status: 'failed' as const, detail: getErrorMessage(error) }));
    yield { check, ...result };
  }
}
