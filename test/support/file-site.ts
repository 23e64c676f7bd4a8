import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { runFileSite } from '../../client/node/site.js';
import { policySchema } from '../../client/policy/policy.js';
import { parseInvitation } from '../../federation/invitation.js';
import { engineOf } from './engines.js';
import { recorder } from './federation.js';
import { fruitCsv, scratch } from './files.js';

/** What `covey client` runs, in this process. A site that is started again with the same `state` has the same key. */
export function startFileSite(address, name, { csv = fruitCsv(60, name), state = scratch(), policy, ...options } = {}) {
  const data = join(scratch(), 'data.csv');
  writeFileSync(data, csv);
  const log = recorder();
  const stop = new AbortController();
  const done = engineOf('cpu').then((engine) =>
    runFileSite({
      invitation: parseInvitation(address),
      policy: policy && policySchema.parse(policy),
      signal: stop.signal,
      onEvent: log.onEvent,
      ...{ name, data, state, engine },
      ...options,
    }),
  );
  const ended = done.catch(() => {});
  async function kill() {
    stop.abort();
    await ended;
  }
  onTestFinished(kill);
  return { ...log, state, done, kill };
}
