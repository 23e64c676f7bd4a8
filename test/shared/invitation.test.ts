import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createEndpointRotation } from '../../client/transport/backoff.js';
import { formatInvitation, parseInvitation } from '../../federation/invitation.js';
import { isLoopback } from '../../shared/address.js';

const seeded = { seed: 1, numRuns: 300 };
const bytes = (length, encoding) =>
  fc.uint8Array({ minLength: length, maxLength: length }).map((each) => Buffer.from(each).toString(encoding));
const invitations = fc.record(
  {
    address: fc.record(
      {
        host: fc.oneof(
          fc.domain(),
          fc.ipV4(),
          fc.ipV6().map((host) => `[${host}]`),
        ),
        port: fc.nat(65535),
      },
      { noNullPrototype: true },
    ),
    trust: fc.oneof(bytes(32, 'base64url'), fc.constantFrom('ca', 'plain')),
    token: bytes(24, 'hex'),
  },
  { noNullPrototype: true },
);

function attempt(text) {
  try {
    return { parsed: parseInvitation(text) };
  } catch (error) {
    expect(error.code).toBe('input');
    return { message: error.message };
  }
}

test('an invitation comes back as it went in, whatever space is around it', () => {
  const roundTrip = (invitation) =>
    void expect(parseInvitation(` ${formatInvitation(invitation)}\r\n`)).toEqual(invitation);
  fc.assert(fc.property(invitations, roundTrip), seeded);
});

test('one that is cut short or changed is refused without being quoted, or is exactly what it now says', () => {
  const damaged = (invitation, place, inserted) => {
    const text = formatInvitation(invitation);
    const at = place % text.length;
    expect(attempt(text.slice(0, at)).parsed).toBeUndefined();
    const changed = text.slice(0, at) + inserted + text.slice(at + 1);
    const { parsed, message = '' } = attempt(changed);
    for (const half of [invitation.token.slice(0, 20), invitation.token.slice(-20)])
      expect(message).not.toContain(half);
    if (parsed) expect(changed.trim().endsWith(`/${parsed.trust}/${parsed.token}`)).toBe(true);
  };
  fc.assert(fc.property(invitations, fc.nat(), fc.string({ unit: 'binary', maxLength: 2 }), damaged), seeded);
});

test('a bare address is taken only for this machine', () => {
  for (const text of ['localhost:80', ':80', '127.8.0.1:80', '[::1]:80'])
    expect(parseInvitation(text)).toMatchObject({ trust: 'plain', address: { port: 80 } });
  for (const text of ['0.0.0.0:80', '[::]:80', '127.0.0.1.example:80', '127.0.0.256:80'])
    expect(attempt(text).message).toContain('takes an invitation');
  for (const text of ['7433', 'localhost:99999', '']) expect(attempt(text).message).toContain('neither an invitation');
  for (const host of ['::ffff:127.0.0.1', '::1']) expect(isLoopback(host), host).toBe(true);
  for (const host of ['::ffff:10.0.0.1', '']) expect(isLoopback(host), host).toBe(false);
});

test('an invitation may name standbys, which a client tries in turn after each failure', () => {
  const word = `covey://a.example:1,[::1]:2/ca/${'0'.repeat(48)}`;
  const endpointAfter = createEndpointRotation(parseInvitation(word));
  expect([false, true, false, true].map((failed) => endpointAfter(failed).address.port)).toEqual([1, 2, 2, 1]);
  expect(formatInvitation(parseInvitation(word))).toBe(word);
  expect(() => parseInvitation(word.replace(':2', ''))).toThrow('damaged');
  expect(() => parseInvitation('127.0.0.1:1,a.example:2')).toThrow('a.example:2 is not on this machine');
});
