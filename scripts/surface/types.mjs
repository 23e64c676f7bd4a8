// Describes the types that a build exports as a graph of plain JSON, and compares two such graphs. Covey's own type
// names and file names are left out, so a rename behind an alias is no change.
import { join } from 'node:path';
import { API, ModifierFlags, ModuleKind, ScriptTarget, SymbolFlags } from 'typescript/sync';
import { readManifest } from '../release.mjs';

/** Generic types can expand without end. A type that is further than this from every export matches anything. */
const MAX_DEPTH = 8;

/** Returns the JavaScript file of each entry, by a name such as "./client (browser)". */
export function listEntries(build) {
  const entries = Object.entries(readManifest(build).exports).flatMap(([name, target]) => {
    if (typeof target === 'string') return [[name, target]];
    return Object.entries(target).map(([condition, file]) => [
      condition === 'default' ? name : `${name} (${condition})`,
      file,
    ]);
  });
  return Object.fromEntries(
    entries.filter(([, file]) => file.endsWith('.js')).map(([name, file]) => [name, join(build, file)]),
  );
}

const isExternal = (symbol) => symbol?.declarations.some(({ path }) => path.includes('/node_modules/')) ?? false;

function isPublic({ name, declarations }) {
  if (name.includes('#')) return false;
  const modifiers = declarations[0]?.resolve()?.modifierFlags ?? 0;
  return (modifiers & (ModifierFlags.Private | ModifierFlags.Protected)) === 0;
}

/** `refer` takes a type, and returns its index in the graph. */
function describeType(type, checker, refer) {
  if (type.isUnionType()) return { kind: 'union', types: type.getTypes().map(refer) };
  if (type.isIntrinsicType() || type.isLiteralType() || type.isTemplateLiteralType()) {
    return { kind: 'primitive', name: checker.typeToString(type) };
  }
  if (type.isTypeParameter()) {
    const constraint = checker.getConstraintOfTypeParameter(type);
    // `this` is as good as the class that it stands for.
    if (type.isThisType && constraint) return describeType(constraint, checker, refer);
    return { kind: 'generic', types: constraint ? [refer(constraint)] : [] };
  }
  if (!type.isObjectType() && !type.isIntersectionType()) return { kind: 'generic', types: [] };
  if (checker.isTupleType(type)) return { kind: 'tuple', types: checker.getTypeArguments(type).map(refer) };

  const symbol = type.getSymbol();
  if (isExternal(symbol) && !symbol.name.startsWith('__')) {
    // The type arguments of zod's classes are its internals.
    const hasArguments = type.isTypeReference() && !symbol.name.includes('Zod');
    const name = symbol.flags & SymbolFlags.ValueModule ? 'module' : symbol.name;
    return { kind: 'external', name, types: hasArguments ? checker.getTypeArguments(type).map(refer) : [] };
  }

  const describeSignature = (signature) => {
    const parameters = signature.getParameters();
    const isRequired = ({ declarations }) => {
      const declaration = declarations[0]?.resolve();
      return !declaration?.questionToken && !declaration?.dotDotDotToken;
    };
    return {
      parameters: parameters.map((parameter) => refer(checker.getTypeOfSymbol(parameter))),
      required: parameters.filter(isRequired).length,
      result: refer(signature.getReturnType()),
    };
  };
  const node = { kind: 'object', members: {} };
  for (const member of checker.getPropertiesOfType(type).filter(isPublic)) {
    // A symbol's key, such as __@iterator@12, ends in a serial number.
    const key = member.name.replace(/@\d+$/, '') + (member.flags & SymbolFlags.Optional ? '?' : '');
    node.members[key] = refer(checker.getTypeOfSymbol(member));
  }
  for (const { keyType, valueType } of checker.getIndexInfosOfType(type)) {
    node.members[`[${checker.typeToString(keyType)}]`] = refer(valueType);
  }
  const calls = type.getCallSignatures();
  const constructors = type.getConstructSignatures();
  if (calls.length > 0) node.calls = calls.map(describeSignature);
  if (constructors.length > 0) node.constructors = constructors.map(describeSignature);
  return node;
}

/** Returns `nodes`, and `exports`, which gives the index of each export's node by a name such as "./server type Server". */
export function describeTypes(build) {
  const entries = Object.entries(listEntries(build)).map(([name, file]) => [name, file.replace(/\.js$/, '.d.ts')]);
  const api = new API({ cwd: build });
  try {
    const options = {
      strict: true,
      module: ModuleKind.NodeNext,
      target: ScriptTarget.ES2023,
      types: ['node'],
      skipLibCheck: true,
    };
    const { checker } = api
      .createProgram(
        entries.map(([, file]) => file),
        options,
      )
      .getProject();
    const queue = [];
    const indexById = new Map();
    const enqueue = (type, depth) => {
      if (!indexById.has(type.id)) indexById.set(type.id, queue.push({ type, depth }) - 1);
      return indexById.get(type.id);
    };

    const exports = {};
    for (const [entry, file] of entries) {
      for (const exported of checker.getExportsOfModule(checker.getSymbolOfSourceFile(file))) {
        const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
        if (symbol.flags & SymbolFlags.Type) {
          exports[`${entry} type ${exported.name}`] = enqueue(checker.getDeclaredTypeOfSymbol(symbol), 0);
        }
        // A class that is exported with `export type` is no value.
        const declaration = exported.declarations[0]?.resolve();
        const isTypeOnly = declaration?.isTypeOnly || declaration?.parent?.parent?.isTypeOnly;
        if (symbol.flags & SymbolFlags.Value && !isTypeOnly) {
          exports[`${entry} value ${exported.name}`] = enqueue(checker.getTypeOfSymbol(symbol), 0);
        }
      }
    }

    const nodes = [];
    for (const { type, depth } of queue) {
      if (depth > MAX_DEPTH) nodes.push({ kind: 'unexplored' });
      else nodes.push(describeType(type, checker, (child) => enqueue(child, depth + 1)));
    }
    return { entries: entries.map(([name]) => name), exports, nodes };
  } finally {
    api.close();
  }
}

const getLabel = ({ kind, name }) => name ?? kind;

function getChildren({ members, types, calls }) {
  if (calls) return { ...members, '()': calls[0].result };
  return members ?? types ?? {};
}

/**
 * Lists what `released` has and `current` lacks, each change once, under the shortest path that leads to it. New
 * exports, members, optional parameters, overloads and alternatives of a union are no changes. Nor are those at or
 * under a path in `ignoredPaths`.
 */
export function findTypeChanges(released, current, ignoredPaths = []) {
  const changes = [];
  const queue = [];
  const compared = new Set();
  const report = (path, change) => {
    if (!ignoredPaths.includes(path)) changes.push(`${path}: ${change}`);
  };
  const compare = (path, before, after) => {
    if (compared.has(`${before} ${after}`)) return;
    compared.add(`${before} ${after}`);
    if (!ignoredPaths.includes(path)) queue.push([path, before, after]);
  };
  const listAlternatives = ({ nodes }, index) => (nodes[index].kind === 'union' ? nodes[index].types : [index]);

  /** How alike two types are near their surface. It pairs up the alternatives of two unions. */
  function scoreSimilarity(beforeIndex, afterIndex, depth) {
    const before = released.nodes[beforeIndex];
    const after = current.nodes[afterIndex];
    if (before.kind === 'unexplored' || after.kind === 'unexplored') return 0.5;
    if (getLabel(before) !== getLabel(after)) return 0;
    // A literal, such as a tag, says the most.
    if (before.name?.startsWith('"')) return 100;
    if (depth === 0) return 1;
    const children = getChildren(before);
    const counterparts = getChildren(after);
    let score = 1 - Math.abs(Object.keys(children).length - Object.keys(counterparts).length) / 1000;
    for (const [key, child] of Object.entries(children)) {
      if (Object.hasOwn(counterparts, key)) score += 1 + scoreSimilarity(child, counterparts[key], depth - 1) / 2;
    }
    return score;
  }

  function compareAlternatives(path, beforeIndex, afterIndex) {
    const candidates = listAlternatives(current, afterIndex);
    for (const alternative of listAlternatives(released, beforeIndex)) {
      const scores = candidates.map((candidate) => scoreSimilarity(alternative, candidate, 3));
      const best = Math.max(...scores);
      if (best === 0) report(path, `it can no longer be ${getLabel(released.nodes[alternative])}`);
      else compare(path, alternative, candidates[scores.indexOf(best)]);
    }
  }

  function compareSignatures(path, before = [], after = []) {
    for (const [i, signature] of before.entries()) {
      const fits = (other) =>
        other.required <= signature.required && other.parameters.length >= signature.parameters.length;
      const counterpart = after.slice(i).find(fits);
      if (!counterpart) {
        report(path, `no signature takes ${signature.required} to ${signature.parameters.length} arguments`);
        continue;
      }
      for (const [j, type] of signature.parameters.entries())
        compare(`${path}(#${j + 1})`, type, counterpart.parameters[j]);
      compare(`${path}()`, signature.result, counterpart.result);
    }
  }

  function compareObjects(path, before, after) {
    for (const [key, type] of Object.entries(before.members)) {
      const name = key.replace(/\?$/, '');
      if (Object.hasOwn(after.members, key)) compare(`${path}.${name}`, type, after.members[key]);
      else if (Object.hasOwn(after.members, name)) report(`${path}.${name}`, 'it became required');
      else if (Object.hasOwn(after.members, `${name}?`)) report(`${path}.${name}`, 'it became optional');
      else report(`${path}.${name}`, 'it is gone');
    }
    compareSignatures(path, before.calls, after.calls);
    compareSignatures(`${path}.new`, before.constructors, after.constructors);
  }

  for (const [name, index] of Object.entries(released.exports)) {
    if (name in current.exports) compare(name, index, current.exports[name]);
    else report(name, 'it is gone');
  }
  for (const [path, beforeIndex, afterIndex] of queue) {
    const before = released.nodes[beforeIndex];
    const after = current.nodes[afterIndex];
    if (before.kind === 'unexplored' || after.kind === 'unexplored') continue;
    if (before.kind === 'union' || after.kind === 'union') compareAlternatives(path, beforeIndex, afterIndex);
    else if (getLabel(before) !== getLabel(after)) report(path, `${getLabel(before)} became ${getLabel(after)}`);
    else if (before.kind === 'object') compareObjects(path, before, after);
    else {
      for (const [i, type] of (before.types ?? []).entries()) {
        if (i < after.types.length) compare(`${path}<${i + 1}>`, type, after.types[i]);
        else if (before.kind === 'tuple') report(path, `it has no element ${i + 1}`);
      }
    }
  }
  return changes;
}
