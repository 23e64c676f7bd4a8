import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generate } from 'selfsigned';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createGrpcTransport } from '../../client/node/grpc-transport.js';
import { computeStatistics as describeData } from '../../datasets/statistics.js';
import { formatInvitation, parseInvitation } from '../../federation/invitation.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { defineMethod, float32, task, tensors, z } from '../../methods/index.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { RateLimiter } from '../../server/access/rate-limiter.js';
import { range } from '../../shared/math.js';
import { fruitData, gate, serve, signInAs, tally, totalOf } from '../support/federation.js';
import { filesUnder, scratch } from '../support/files.js';
import { proxy } from '../support/proxy.js';

const protocol = { protocolVersion: PROTOCOL_VERSION };

async function guarded(job = {}, options = {}) {
  const server = await serve(
    { rounds: 1, clients: { count: 2 }, ...job },
    { method: tally(), inviteOnly: true, ...options },
  );
  const admin = (name, request = {}) => callAdmin(server.out, name, request);
  const invite = async (terms) => (await admin('Invite', { uses: 1, validSeconds: 60, ...terms })).invitation;
  const dial = (invitation) => {
    const transport = createGrpcTransport(parseInvitation(invitation));
    onTestFinished(() => transport.close('the test is over'));
    return transport;
  };
  const enrol = async (id, invitation, seed) => {
    const transport = dial(invitation);
    const enrolment = await signInAs(id, transport, invitation, seed);
    const request = {
      ...protocol,
      runId: server.runId,
      methodVersion: 1,
      descriptionJson: JSON.stringify(describeData(fruitData(id), { task: 'auto', minCount: 5 })),
    };
    return {
      ...transport,
      ...enrolment,
      joinAs: (name, more) => transport.join({ ...request, clientIds: [name], ...more }),
    };
  };
  const audit = () =>
    readFileSync(join(server.out, 'access', 'audit.jsonl'), 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  return { ...server, admin, invite, dial, enrol, audit };
}

const altered = (invitation, change) => formatInvitation({ ...parseInvitation(invitation), ...change });

test('invited sites finish a run, and nothing can be read on the wire', async () => {
  const heard = async (options) => {
    const server = await guarded({}, options);
    const chunks = [];
    const { address } = await proxy(server.address, { onTraffic: (_, bytes) => chunks.push(bytes) });
    const invitation = await server.invite({ uses: 2, address });
    for (const id of 'ab') server.client(id, { address: invitation });
    expect(await totalOf(server)).toBe(11);
    return [parseInvitation(invitation).token, 'sums/total', 'grams'].filter((text) =>
      Buffer.concat(chunks).includes(text),
    );
  };
  expect(await heard({})).toEqual([]);
  expect(await heard({ plaintext: true })).toHaveLength(3);
});

test('a wrong, used, expired or revoked invitation is refused, and the audit log says so', async () => {
  const { invite, enrol, admin, audit } = await guarded();
  const used = await invite();
  const expired = await invite({ validSeconds: 5 });
  const closed = await admin('Invite', { uses: 9, validSeconds: 60 });
  await enrol('a', used);
  await admin('Revoke', { invitationId: closed.id });
  vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 5000);
  onTestFinished(() => vi.restoreAllMocks());
  const cases = [
    [altered(used, { token: '0'.repeat(48) }), 'no such invitation'],
    [used, 'already been used'],
    [expired, 'has expired'],
    [closed.invitation, 'has been revoked'],
  ];
  for (const [invitation, why] of cases)
    await expect(enrol('b', invitation)).rejects.toMatchObject({
      code: 'input',
      message: expect.stringContaining(why),
    });
  expect(audit().filter(({ event }) => event === 'refused')).toMatchObject(
    cases.map(([, why]) => ({ reason: expect.stringContaining(why), from: '127.0.0.1' })),
  );
  // The site that used it goes on signing in with it.
  expect((await enrol('a', used)).name).toBe('a');
});

test('of many sites that race for an invitation, as many get in as it has uses', async () => {
  const { invite, enrol } = await guarded();
  const invitation = await invite({ uses: 3 });
  const outcomes = await Promise.allSettled([...'abcdefgh'].map((id) => enrol(id, invitation)));
  expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(3);
});

test('a server with another certificate is told nothing', async () => {
  const real = await guarded();
  const other = await guarded();
  const misdirected = altered(await real.invite(), { address: parseInvitation(other.address).address });
  await expect(real.client('a', { address: misdirected }).done).rejects.toMatchObject({
    code: 'input',
    message: expect.stringContaining('another fingerprint'),
  });
  await expect(real.client('a', { address: await real.invite({ byAuthority: true }) }).done).rejects.toThrow(
    'is not trusted',
  );
  expect(other.audit().map(({ event }) => event)).toEqual(['started']);
});

test('a signature counts only from its key, for this server, and on a challenge of this server', async () => {
  const real = await guarded();
  const other = await guarded();
  const invitation = await real.invite();
  const elsewhere = await other.invite();
  await real.enrol('a', invitation);
  const transport = real.dial(invitation);
  const tampered = (change) => ({ ...transport, signIn: (request) => transport.signIn({ ...request, ...change }) });
  await expect(signInAs('a', tampered({ publicKey: 'A'.repeat(43) }), invitation)).rejects.toThrow(
    'not that of the key',
  );
  await expect(signInAs('a', { ...transport, challenge: other.dial(elsewhere).challenge }, invitation)).rejects.toThrow(
    'challenge has expired',
  );
  // What the site signs for the other server, that server cannot pass on.
  await expect(signInAs('a', transport, elsewhere)).rejects.toThrow('no such invitation');
  await expect(signInAs('a', tampered({ audience: parseInvitation(invitation).trust }), elsewhere)).rejects.toThrow(
    'not that of the key',
  );
});

test('with no ticket there is no job, and neither a ticket nor a guess opens the admin calls', async () => {
  const server = await guarded();
  await expect(server.client('a').done).rejects.toThrow('invited sites only');
  const invitation = await server.invite();
  const transport = server.dial(invitation);
  const tickets = [];
  await signInAs('a', { ...transport, authorise: (ticket) => tickets.push(ticket) }, invitation);
  transport.authorise(`${tickets[0]}x`);
  await expect(transport.getJob(protocol)).rejects.toThrow('ticket has expired');

  const credential = JSON.parse(readFileSync(join(server.out, 'admin.json'), 'utf8'));
  transport.authorise(credential.token);
  await expect(transport.getJob(protocol)).rejects.toThrow('invited sites only');
  const forged = join(
    scratch({ 'admin.json': JSON.stringify({ ...credential, token: '0'.repeat(64) }) }),
    'admin.json',
  );
  await expect(callAdmin(forged, 'ListSites', {})).rejects.toThrow("not this server's admin credential");
});

test("one site can neither read nor answer another's task, nor take its name", async () => {
  const spec = { x: float32(new Float32Array(2000)) };
  const own = task({ name: 'own', request: { x: tensors(spec) }, reply: {}, run: async () => ({ reply: {} }) });
  const round = async (state, federation) => {
    await federation.sum(own, (id) => ({ x: { x: float32(new Float32Array(2000).fill(id.charCodeAt(0))) } }));
    return state;
  };
  const method = defineMethod({
    name: 'own',
    version: 1,
    summary: '',
    options: z.strictObject({}),
    create: () => ({ tasks: [own], initial: () => ({}), round }),
  });
  const server = await guarded({}, { method });
  const invitation = await server.invite({ uses: 3 });
  const a = await server.enrol('a', invitation);
  const b = await server.enrol('b', invitation);
  const assigned = async (stream) => {
    for (;;) {
      const { assignment } = (await stream.next()).value;
      if (assignment) return assignment;
    }
  };
  const [{ id, request }] = await Promise.all([assigned(a.joinAs('a')), assigned(b.joinAs('b'))]);

  const read = async (site) => (await site.download({ digest: request.digest, offset: 0 }).next()).value.chunk.length;
  expect(await read(a)).toBe(request.size);
  await expect(read(b)).rejects.toThrow('is over');
  const to = { clientId: 'a', assignmentId: id };
  await expect(b.submit({ ...to, failure: 'no' })).rejects.toThrow('belongs to another key');
  await expect(b.upload({ ...to, size: 1, chunk: Uint8Array.of(1) })).rejects.toThrow('belongs to another key');
  expect((await b.submit({ clientId: 'b', assignmentId: id, failure: 'no' })).verdict).toBe('VERDICT_LATE');
  await expect(b.joinAs('a').next()).rejects.toThrow('not enrolled as "a"');
  await expect(server.enrol('A', invitation)).rejects.toThrow('belongs to another key');
  expect(server.matching({ event: 'refused' })).toEqual([]);
});

test('a revoked site is cut off in mid-round, for good, and its name passes only to an invitation made out to it', async () => {
  const working = gate();
  const released = gate();
  const during = async ({ id }) => {
    if (id !== 'c') return;
    working.open();
    await released.opened;
  };
  const first = await guarded({ clients: { count: 3 } }, { method: tally({ during }) });
  const fleet = await first.invite({ uses: 9 });
  const [, , c] = [...'abc'].map((id) => first.client(id, { address: fleet }));
  await working.opened;
  await first.admin('Revoke', { site: 'c' });
  expect(await totalOf(first)).toBe(11);
  released.open();
  await expect(c.done).rejects.toThrow('has been revoked');
  await first.close();

  const second = await guarded({ clients: { count: 3 } }, { out: first.out, listen: first.address });
  expect((await second.enrol('a', fleet)).name).toBe('a');
  await expect(second.enrol('c', await second.invite())).rejects.toThrow('has been revoked');
  await expect(second.enrol('c', fleet, 'a new key')).rejects.toThrow('belongs to another key');
  expect((await second.enrol('any', await second.invite({ name: 'c' }), 'a new key')).name).toBe('c');
  const { sites, invitations } = await second.admin('ListSites');
  expect(sites.map(({ revoked }) => revoked)).toEqual([false, false, false]);
  const { id } = invitations.find(({ usesLeft }) => usesLeft === 6);
  expect((await second.admin('Revoke', { invitationId: id, withSites: true })).sites.sort()).toEqual(['a', 'b']);
});

test('an invitation fixes the group that its site joins', async () => {
  const server = await guarded(
    { clients: { groups: [{ name: 'small' }, { name: 'large' }] } },
    { method: { ...tally(), mixesModels: true } },
  );
  const site = await server.enrol('a', await server.invite({ group: 'small' }));
  expect(site.group).toBe('small');
  await expect(site.joinAs('a', { groups: { a: 'large' } }).next()).rejects.toThrow('invited to the group "small"');
});

test('secrets lie in private files, and in no log', async () => {
  const server = await guarded();
  const invitation = await server.invite({ uses: 2 });
  for (const id of 'ab') server.client(id, { address: invitation });
  await server.finished;
  const holding = (secret) =>
    filesUnder(server.out).filter((name) => readFileSync(join(server.out, name)).includes(secret));
  const adminToken = JSON.parse(readFileSync(join(server.out, 'admin.json'), 'utf8')).token;
  expect([parseInvitation(invitation).token, adminToken, 'PRIVATE KEY', 'ticket.'].map(holding)).toEqual([
    [],
    ['admin.json'],
    ['access/tls.pem'],
    [],
  ]);
  for (const name of ['admin.json', 'access', 'access/tls.pem', 'access/audit.jsonl'])
    expect(statSync(join(server.out, name)).mode & 0o077, name).toBe(0);
  expect(server.audit().map(({ event }) => event)).toEqual(['started', 'invited', 'enrolled', 'enrolled']);
});

test("a certificate of the user's own is served, and one with the wrong key is refused", async () => {
  const [own, other] = await Promise.all(
    [1, 2].map(() => generate([{ name: 'commonName', value: 'example' }], { keyType: 'ec', algorithm: 'sha256' })),
  );
  const folder = scratch({ cert: own.cert, key: own.private });
  const tls = { cert: join(folder, 'cert'), key: join(folder, 'key') };
  const server = await guarded({}, { tls });
  expect((await server.enrol('a', await server.invite())).name).toBe('a');
  expect(filesUnder(server.out)).not.toContain('access/tls.pem');
  writeFileSync(tls.key, other.private);
  await expect(guarded({}, { tls })).rejects.toThrow('must hold a certificate and its unencrypted key');
});

test('a caller that passes the rate is refused, and no other is', async () => {
  const server = await guarded({}, { callRate: { perSecond: 0.001, burst: 8 } });
  const invitation = await server.invite({ uses: 2 });
  const a = await server.enrol('a', invitation);
  const b = await server.enrol('b', invitation);
  const outcomes = await Promise.allSettled(range(10).map(() => a.getJob(protocol)));
  expect(outcomes.flatMap(({ reason }) => reason?.message ?? [])).toEqual(
    range(2).map(() => 'The limit is 0.001 calls a second.'),
  );
  expect((await b.getJob(protocol)).runId).toBe(server.runId);
});

test('a bucket refills at its rate, up to its burst', () => {
  let now = 0;
  const limit = new RateLimiter({ perSecond: 10, burst: 5 }, () => now);
  const allowedAt = (ms) => {
    now = ms;
    return range(20).filter(() => limit.tryAcquire('a')).length;
  };
  expect([0, 99, 300, 1e6].map(allowedAt)).toEqual([5, 0, 3, 5]);
});

test('a message or a spool past its limit is refused, with the limit', async () => {
  const server = await serve({ clients: { count: 1 } }, { method: tally({ length: 200_000 }), maxSpoolBytes: 2 ** 20 });
  await expect(server.puppet('z', { descriptionJson: ' '.repeat(2 ** 22) }).welcomed).rejects.toMatchObject({
    code: 'input',
    message: expect.stringContaining('limit of 4194304 bytes'),
  });
  server.client('a');
  await expect(server.finished).rejects.toThrow("spool's limit of 1 MiB");
});
