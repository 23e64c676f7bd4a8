import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { signIn } from '../../client/transport/sign-in.js';
import { parseInvitation, signInAudience } from '../../federation/invitation.js';
import { publicKeyFingerprint } from '../../federation/node/tls.js';
import { describeProtocol } from '../../scripts/project.mjs';
import { formatAddress } from '../../shared/address.js';
import { packagePath } from '../../shared/node/files.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';

// The Python client's tests read the same file.
const vectors = JSON.parse(readFileSync(packagePath('protos', 'vectors.json'), 'utf8'));

const plain = (tree) =>
  JSON.parse(JSON.stringify(tree, (_, value) => (ArrayBuffer.isView(value) ? [...value] : value)));

test.each(vectors.trees)(
  'tree %# reads the same from both languages, and is written as recorded',
  ({ tree, fromTypeScript, fromPython }) => {
    const [ours, theirs] = [fromTypeScript, fromPython].map((hex) => decodeTree(Buffer.from(hex, 'hex')));
    expect(plain(ours)).toEqual(tree);
    expect(plain(theirs)).toEqual(tree);
    expect(Buffer.from(encodeTree(theirs)).toString('hex')).toBe(fromTypeScript);
  },
);

test.each(vectors.invitations)('invitation %# is read as recorded', (vector) => {
  const { text } = vector;
  if (!vector.audience) return expect(() => parseInvitation(text)).toThrow(expect.objectContaining({ code: 'input' }));
  const parsed = parseInvitation(text);
  expect({
    ...parsed,
    text,
    address: formatAddress(parsed.address),
    token: parsed.token ?? null,
    audience: signInAudience(parsed),
  }).toEqual(vector);
});

test("a signature and a fingerprint are as recorded, and the public key is RFC 8032's", async () => {
  const { seed, ...expected } = vectors.signIn;
  const sent = [];
  const transport = { challenge: async () => expected, signIn: async (request) => sent.push(request), authorise() {} };
  await signIn(transport, { trust: expected.audience }, seed, '');
  expect(sent).toMatchObject([expected]);
  expect(Buffer.from(expected.publicKey, 'base64url').toString('hex')).toBe(
    'd75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a',
  );
  expect(publicKeyFingerprint(new X509Certificate(vectors.certificate.pem))).toBe(vectors.certificate.fingerprint);
});

test("the Python client's compiled protocol is that of the .proto file", () => {
  const compiled = readFileSync(packagePath('python', 'covey_client', 'protocol.binpb'));
  expect(compiled.equals(describeProtocol()), 'run scripts/write-vectors.mjs').toBe(true);
});
