import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { covey, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';

const names = ['north', 'south', 'west'];

/** Each host drops one in twenty of the packets that reach it. */
const LOSSY = `nft add table ip test
  nft add chain ip test in '{ type filter hook input priority 0; }'
  nft add rule ip test in iifname != lo numgen random mod 20 == 0 counter drop`;

test.runIf(hasNamespaces)(
  'five commands give a three-site TLS run, which outlasts packet loss and a partition',
  async () => {
    const centre = await host();
    centre.sh(`ip link add name lan type bridge; ip address add 10.77.0.1/24 dev lan; ip link set lan up; ${LOSSY}`);
    const machines = [];
    for (const [i, name] of names.entries()) {
      const machine = await host(centre);
      centre.sh(
        `ip link add name ${name} type veth peer name uplink netns ${machine.pid}; ip link set ${name} master lan up`,
      );
      machine.sh(`ip address add 10.77.0.${i + 2}/24 dev uplink; ip link set uplink up; ${LOSSY}`);
      machines.push(machine);
    }
    const cwd = scratch({
      'job.yaml':
        'rounds: 8\nclients: { count: 3, quorum: 3 }\nprivacy: { secureAggregation: true }\nmodel: { name: mlp, hidden: [64, 64] }',
      ...Object.fromEntries(names.map((name) => [`${name}.csv`, fruitCsv(200, name)])),
    });
    const on = ({ inside }) => ({ cwd, inside, env: { XDG_STATE_HOME: join(cwd, 'state') } });

    const server = start(['server', 'job.yaml', '--out', 'run', '--listen', '0.0.0.0:7433', '--json'], on(centre));
    await server.sees(/Listening/);
    const invitation = (await covey(['invite', '--uses', '3'], on(centre))).stdout.trim();
    const sites = names.map((name, i) =>
      start(['client', invitation, '--data', `${name}.csv`, '--json'], on(machines[i])),
    );
    expect(invitation).toMatch(/^covey:\/\/10\.77\.0\.1:7433\/[\w-]{43}\//);

    await server.sees(/"round":2,/);
    machines[0].sh(`nft add chain ip test cut '{ type filter hook input priority 1; policy drop; }'
    nft add chain ip test mute '{ type filter hook output priority 1; policy drop; }'`);
    await Promise.all([server.sees(/left; 2 here/), sites[0].sees(/No connection/)]);
    machines[0].sh('nft delete chain ip test cut; nft delete chain ip test mute');

    const [{ status, events }, ...ended] = await Promise.all([server, ...sites].map(({ exited }) => exited));
    expect(status).toBe(0);
    expect(events.filter(({ clients }) => clients === 3)).toHaveLength(8);
    for (const { done } of ended)
      expect(readFileSync(done.modelPath)).toEqual(readFileSync(join(cwd, 'run', 'model.safetensors')));
    expect(centre.sh('nft list ruleset')).toMatch(/counter packets [1-9]/);
  },
);

test.runIf(hasNamespaces)('a server that listens everywhere answers no plain text from another machine', async () => {
  const centre = await host();
  const other = await host(centre);
  centre.sh(
    `ip link add name wire type veth peer name uplink netns ${other.pid}; ip address add 10.77.0.1/24 dev wire; ip link set wire up`,
  );
  other.sh('ip address add 10.77.0.2/24 dev uplink; ip link set uplink up');
  const cwd = scratch({ 'rows.csv': fruitCsv(20, 1) });
  const on = ({ inside }) => ({ cwd, inside, env: { XDG_STATE_HOME: join(cwd, 'state') } });
  await start(['server', '--out', 'hub', '--listen', '0.0.0.0:7433'], on(centre)).sees(/Listening/);

  const invitation = (await covey(['invite'], on(centre))).stdout.trim();
  const client = (invite, machine) =>
    start(['client', invite, '--data', 'rows.csv', '--name', machine.pid], on(machine));
  const downgraded = client(invitation.replace(/\/[\w-]{43}\//, '/plain/'), other);
  await downgraded.sees(/cannot be reached/);
  expect(await client('127.0.0.1:7433', centre).exited).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('invited sites only'),
  });
  downgraded.signalAll('SIGKILL');
  const { stdout, stderr } = await downgraded.exited;
  expect(stdout + stderr).not.toContain('Waiting for a job');

  // The invitation has one use, so this client can enrol only if the plain-text client did not.
  await client(invitation, other).sees(/Waiting for a job/);
  const { events: sites } = await covey(['sites', '--json'], on(centre));
  expect(sites).toMatchObject([{ name: String(other.pid), revoked: false }]);
});
