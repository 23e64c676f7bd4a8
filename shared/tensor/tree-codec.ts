import { CoveyError } from '../errors.js';
import { isRecord, mapValues } from '../objects.js';
import { concatBytes, decodeSafetensors, encodeSafetensorsChunks } from './safetensors.js';
import { type HostTensor, isTensor, type Role, roles, type Tensors, withData } from './tensor.js';

/**
 * A tree is plain data: JSON whose leaves may also be tensors. Every request, reply and checkpoint is one.
 * It is stored as safetensors, with the JSON in the metadata and `{"$tensor": path}` where each tensor stood.
 */
const TREE_FORMAT = '1';

interface TensorPlaceholder {
  $tensor: string;
  role?: Role;
}

/**
 * Escapes as a JSON pointer does, so that no two paths collide. Also escapes the one name that safetensors reserves.
 */
function escapeKey(key: string): string {
  if (key === '__metadata__') return `~${key}`;
  return /[~/]/.test(key) ? key.replaceAll('~', '~0').replaceAll('/', '~1') : key;
}

function flattenTree(root: unknown): { skeleton: unknown; tensors: Tensors } {
  const tensors = new Map<string, HostTensor>();
  const visit = (value: unknown, path = '', prefix = ''): unknown => {
    if (isTensor(value)) {
      tensors.set(path, value);
      return { $tensor: path, role: value.role } satisfies TensorPlaceholder;
    }
    const visitChild = (item: unknown, key: string) => visit(item, prefix + key, `${prefix}${key}/`);
    if (Array.isArray(value)) return value.map((item, index) => visitChild(item, String(index)));
    if (isRecord(value) && Object.getPrototypeOf(value) === Object.prototype && !('$tensor' in value)) {
      return mapValues(value, (item, key) => visitChild(item, escapeKey(key)));
    }
    if (typeof value === 'number' && !Number.isFinite(value)) throw new CoveyError('payload', `"${path}" is ${value}`);
    if (value === null || ['undefined', 'boolean', 'number', 'string'].includes(typeof value)) return value;
    throw new CoveyError('payload', `"${path}" is not plain data: use objects, arrays, strings, numbers and tensors`);
  };
  const skeleton = visit(root);
  return { skeleton, tensors: Object.fromEntries(tensors) };
}

/** Every tensor in a tree, by its path, such as `weights/fc1.bias`. */
export const collectTensors = (tree: unknown): Tensors => flattenTree(tree).tensors;

export function encodeTreeChunks(tree: unknown): Uint8Array[] {
  const { skeleton, tensors } = flattenTree(tree);
  return encodeSafetensorsChunks(tensors, { covey: TREE_FORMAT, tree: JSON.stringify(skeleton ?? null) });
}

export const encodeTree = (tree: unknown): Uint8Array => concatBytes(encodeTreeChunks(tree));

export function decodeTree(bytes: Uint8Array): unknown {
  const { tensors, metadata } = decodeSafetensors(bytes);
  if (metadata.covey !== TREE_FORMAT) {
    throw new CoveyError(
      'payload',
      `it has format ${metadata.covey ?? 'none'}, and this Covey reads format ${TREE_FORMAT}`,
    );
  }
  const unused = new Set(Object.keys(tensors));
  const revive = (_key: string, value: unknown) => {
    if (!isRecord(value) || typeof value.$tensor !== 'string') return value;
    if (!unused.delete(value.$tensor)) throw new CoveyError('payload', `tensor "${value.$tensor}" is missing`);
    const { dtype, shape, data } = tensors[value.$tensor];
    return withData({ dtype, shape, role: roles.find((role) => role === value.role) }, data);
  };
  let tree: unknown;
  try {
    tree = JSON.parse(metadata.tree, revive);
  } catch (error) {
    throw error instanceof CoveyError ? error : new CoveyError('payload', 'its tree is not JSON');
  }
  const [extraName] = unused;
  if (extraName !== undefined) throw new CoveyError('payload', `tensor "${extraName}" is not expected`);
  return tree;
}
