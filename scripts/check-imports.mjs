// Checks that a folder imports only from the folders below it, and that code meant for browsers uses nothing of Node's.
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LAYERS, sourceFiles } from './project.mjs';

const folderOf = (path) => path.split('/')[0];
const rowOf = (path) => LAYERS.findIndex((row) => row.includes(folderOf(path)));
const needsNode = (path) =>
  ['cli', 'simulations', 'relay', 'server'].includes(folderOf(path)) ||
  path.includes('/node/') ||
  path === 'protos/load.js';

export function violations(path, source) {
  const imports = [...source.matchAll(/\b(?:from|import)\s*\(?\s*'([^']+)'/g)].map(([, name]) => name);
  return imports.flatMap((name) => {
    const target = name.startsWith('.') ? posix.join(posix.dirname(path), name) : undefined;
    const allowed = !target || folderOf(target) === folderOf(path) || rowOf(target) > rowOf(path);
    if (!allowed) return [`${path} imports ${target}, which is not below it`];
    const usesNode = target ? needsNode(target) : name.startsWith('node:');
    return usesNode && !needsNode(path.replace(/\.ts$/, '.js'))
      ? [`${path} must run in a browser, but imports ${name}`]
      : [];
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const found = sourceFiles().flatMap((path) => violations(path, readFileSync(path, 'utf8')));
  console.log(found.join('\n') || 'Every import points downward.');
  process.exitCode = found.length ? 1 : 0;
}
