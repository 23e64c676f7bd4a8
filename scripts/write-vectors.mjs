// Writes what the Python client shares with this package: the compiled protocol, and the test vectors of the wire format.
// Run it after a build, with a Python that has ./python installed: node scripts/write-vectors.mjs PYTHON
import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { generate } from 'selfsigned';
import { signIn } from '../dist/client/transport/sign-in.js';
import { parseInvitation, signInAudience } from '../dist/federation/invitation.js';
import { publicKeyFingerprint } from '../dist/federation/node/tls.js';
import { formatAddress } from '../dist/shared/address.js';
import { float32, int32 } from '../dist/shared/tensor/tensor.js';
import { encodeTree } from '../dist/shared/tensor/tree-codec.js';
import { describeProtocol } from './project.mjs';

if (process.argv.length !== 3) {
  console.error('Usage: node scripts/write-vectors.mjs PYTHON');
  process.exit(2);
}

writeFileSync('python/covey_client/protocol.binpb', describeProtocol());

const REENCODE_SCRIPT =
  'import sys; from covey_client import tree; print(tree.encode(tree.decode(bytes.fromhex(sys.argv[1]))).hex())';
const trees = [
  { weights: { 'fc.weight': float32([0.5, -1.25, 3, 2 ** -20, 0, 1024], [2, 3]), 'bn.count': int32([-7], []) } },
  { values: { loss: 0.125, notes: ['é', null, true] }, weight: 48 },
  { 'a/b': float32([1]), a: { b: float32([2]), '~': [float32([], [0])] }, __metadata__: int32([3]) },
].map((tree) => {
  const fromTypeScript = Buffer.from(encodeTree(tree)).toString('hex');
  const fromPython = execFileSync(process.argv[2], ['-c', REENCODE_SCRIPT, fromTypeScript], {
    cwd: 'python',
    encoding: 'utf8',
  }).trim();
  return { tree, fromTypeScript, fromPython };
});

const pin = 'A-_'.padEnd(43, 'z');
const token = '0f'.repeat(24);
const validInvitations = [
  `covey://example.org:7433/${pin}/${token}`,
  ` covey://[2001:db8::1]:443/ca/${token}\n`,
  `https://example.org/join#${token}`,
  `http://127.0.0.1:7433/join#${token}`,
  'localhost:7433',
];
const invalidInvitations = [
  'example.org:7433',
  `covey://example.org:7433/${pin}/${token.slice(1)}`,
  `covey://example.org/ca/${token}`,
  'https://example.org/join',
];
const invitations = validInvitations.map((text) => {
  const parsed = parseInvitation(text);
  return {
    text,
    address: formatAddress(parsed.address),
    trust: parsed.trust,
    token: parsed.token ?? null,
    audience: signInAudience(parsed),
  };
});

// The seed is that of RFC 8032's first test.
const seed = '9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60';
let signed;
const recordingTransport = {
  challenge: async () => ({ challenge: 'a challenge' }),
  async signIn({ audience, challenge, publicKey, signature }) {
    signed = { seed, audience, challenge, publicKey, signature };
    return {};
  },
  authorise() {},
};
await signIn(recordingTransport, parseInvitation(validInvitations[0]), seed, '');

const { cert: pem } = await generate([{ name: 'commonName', value: 'example.org' }], {
  keyType: 'ec',
  algorithm: 'sha256',
});
const vectors = {
  trees,
  invitations: [...invitations, ...invalidInvitations.map((text) => ({ text }))],
  signIn: signed,
  certificate: { pem, fingerprint: publicKeyFingerprint(new X509Certificate(pem)) },
};
writeFileSync(
  'protos/vectors.json',
  `${JSON.stringify(vectors, (_, value) => (ArrayBuffer.isView(value) ? [...value] : value), 2)}\n`,
);
