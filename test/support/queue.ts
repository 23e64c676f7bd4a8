import { onTestFinished } from 'vitest';
import { callAdmin } from '../../server/access/admin-client.js';
import { startQueueServer } from '../../server/queue-server.js';
import { engineOf } from './engines.js';
import { recorder } from './federation.js';
import { scratch } from './files.js';

/** A queue server in this process. `submit` adds keys to `job`, and each job awaits `beforeStart` while it is starting. */
export async function startTestQueue(job, { out = scratch(), listen = '127.0.0.1:0', beforeStart, ...options } = {}) {
  const engine = await engineOf('cpu');
  async function openEngine() {
    await beforeStart?.();
    return { info: engine.info, settings: engine.settings, scope: engine.scope.bind(engine), close: async () => {} };
  }
  const log = recorder();
  const server = await startQueueServer({
    out,
    listen,
    openEngine,
    heartbeatMs: 500,
    onEvent: log.onEvent,
    ...options,
  });
  onTestFinished(() => server.close());
  return {
    ...server,
    ...log,
    out,
    invite: async (uses, terms) => (await callAdmin(out, 'Invite', { uses, validSeconds: 600, ...terms })).invitation,
    submit: (name, keys) => callAdmin(out, 'SubmitJob', { name, jobJson: JSON.stringify({ ...job, ...keys }) }),
    cancel: (name) => callAdmin(out, 'CancelJob', { name }),
    list: async () => (await callAdmin(out, 'ListJobs', {})).jobs,
  };
}
