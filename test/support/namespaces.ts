import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';

/** Under CI a test that needs namespaces fails without them, so that it cannot skip unseen. */
export const hasNamespaces =
  Boolean(process.env.CI) || spawnSync('unshare', ['--map-root-user', '--net', '--mount', 'true']).status === 0;

/** A machine of the test's own, with its own network and mounts. One that is made `within` another can be wired to it. */
export async function host(within) {
  const [program, ...args] = [
    ...(within?.inside ?? []),
    'unshare',
    ...(within ? [] : ['--map-root-user']),
    '--net',
    '--mount',
  ];
  const holder = spawn(program, [...args, 'sh', '-c', 'ip link set lo up && echo && exec cat']);
  onTestFinished(() => holder.kill());
  const [outcome] = await Promise.race([once(holder.stdout, 'data'), once(holder, 'close')]);
  if (!Buffer.isBuffer(outcome)) throw new Error('This system does not let a test make namespaces.');
  const inside = [
    'nsenter',
    '--target',
    String(holder.pid),
    '--user',
    '--net',
    '--mount',
    '--preserve-credentials',
    '--wd=.',
  ];
  const sh = (script) => execFileSync(inside[0], [...inside.slice(1), 'sh', '-ec', script], { encoding: 'utf8' });
  return { pid: holder.pid, inside, sh };
}
