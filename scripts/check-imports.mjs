// Checks the rules of the architecture that the compiler cannot: which file may import which, that no imports form a
// cycle, that only domains/ branches on the kind of model, and that no general code branches on the objective.
// Type-only and dynamic imports count as any other.
// Files are parsed with Oxc, which Vite exports, because TypeScript 7 has no compiler API.
import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseSync, Visitor } from 'vite';
import { LAYERS, sourceFiles } from './project.mjs';

/** `covey-fl/methods`, `covey-fl/models` and `covey-fl/kernels`: all that a plugin's method can import. */
const PUBLIC_ENTRIES = ['methods/index.ts', 'models/index.ts', 'kernels/index.ts'];
const METHOD_FAMILY = /^methods\/(averaging|personalization|rl|distillation|ranking|regression|baselines)\//;
/** Each folder of models/ranking/ is one paper's ranker, except generative/, which several papers share. */
const PAPER_RANKER = /^models\/ranking\/(?!generative\/)[^/]+\//;
const BUILT_IN_LISTS = ['methods/builtins.ts', 'jobs/builtins.ts'];
/** It forms the union of the built-in rankers' options, and so may import their types. */
const RANKER_OPTIONS = 'models/ranking/built-in-option-types.ts';
const FOLDERS_THAT_USE_PAPERS = ['applications', 'experiments', 'bench'];
const NODE_FOLDERS = ['bench', 'experiments', 'cli', 'simulations', 'testing', 'relay', 'server'];

const MODEL_KINDS = ['classifier', 'language', 'ranking', 'external'];
/** Only one kind of model, schema or dataset has each of these, so `'records' in rows` tests the kind too. */
const KIND_PROPERTIES = ['rank', 'forward', 'classes', 'records', 'stages', 'provisions'];

const OBJECTIVE_LIST = 'datasets/objectives/index.ts';
/** With `data.task: auto` the labels decide between these two, so the code that infers a schema knows them. */
const INFERRED_OBJECTIVES = ['classification', 'regression'];

const topFolder = (path) => path.split('/')[0];
const layerIndex = (path) => LAYERS.findIndex((row) => row.includes(topFolder(path)));
const methodFamily = (path) => METHOD_FAMILY.exec(path)?.[1];
const isPaper = (path) => METHOD_FAMILY.test(path) || PAPER_RANKER.test(path);
const needsNode = (path) =>
  NODE_FOLDERS.includes(topFolder(path)) || path.includes('/node/') || path === 'protos/load.ts';

/**
 * Each rule takes one import and returns what is wrong with it, if anything. `file` is the importer, `specifier` is
 * what it wrote, and `target` is the imported file's path, which is undefined for a package.
 */
const IMPORT_RULES = {
  layers({ file, target }) {
    if (!target || topFolder(target) === topFolder(file) || layerIndex(target) > layerIndex(file)) return;
    if (topFolder(file) === 'testing' && topFolder(target) === 'simulations') return;
    return `imports ${target}, which is not in a lower layer`;
  },

  browser({ file, specifier, target }) {
    const importsNode = target ? needsNode(target) : isBuiltin(specifier);
    if (importsNode && !needsNode(file)) return `must run in a browser, but imports ${target ?? specifier}`;
  },

  'public-entries'({ file, target }) {
    const family = methodFamily(file);
    if (!family || !target || PUBLIC_ENTRIES.includes(target) || methodFamily(target) === family) return;
    const rankerName = /^methods\/ranking\/([^/.]+)/.exec(file)?.[1];
    if (rankerName && target.startsWith(`models/ranking/${rankerName}/`)) return;
    return `is a built-in method, but imports ${target}, which a plugin could not`;
  },

  papers({ file, target, typeOnly }) {
    if (!target || !isPaper(target) || isPaper(file)) return;
    if (BUILT_IN_LISTS.includes(file) || FOLDERS_THAT_USE_PAPERS.includes(topFolder(file))) return;
    if (file === RANKER_OPTIONS && typeOnly) return;
    return `is general code, but imports ${target}, which belongs to one paper`;
  },
};

/** The other objectives in the list. Each has the name of its file. */
function listObjectives(listSource) {
  if (listSource === undefined) return [];
  const [, names] = /const OBJECTIVE_LIST = \[([^\]]*)\]/.exec(listSource) ?? [];
  if (!names) throw new Error(`${OBJECTIVE_LIST} has no OBJECTIVE_LIST.`);
  return names.match(/\w+/g).filter((name) => !INFERRED_OBJECTIVES.includes(name));
}

function resolveImport(file, specifier, sources) {
  const path = posix.join(posix.dirname(file), specifier).replace(/\.js$/, '.ts');
  return `${path}x` in sources ? `${path}x` : path;
}

/** Lists a file's imports, its tests of the kind of model, and its strings and keys that are one of `objectives`. */
function parseFile(file, sources, objectives) {
  const source = sources[file];
  const { program, errors } = parseSync(file, source);
  if (errors.length) throw new Error(`Cannot parse ${file}: ${errors[0].message}`);
  const imports = [];
  const kindTests = [];
  const objectiveUses = [];
  const lineNumber = (node) => source.slice(0, node.start).split('\n').length;
  const isKind = (node) => MODEL_KINDS.includes(node?.value);

  function addImport(node) {
    const specifier = node.source?.value;
    if (typeof specifier !== 'string') return;
    const target = specifier.startsWith('.') ? resolveImport(file, specifier, sources) : undefined;
    const typeOnly = node.type === 'TSImportType' || (node.importKind ?? node.exportKind) === 'type';
    imports.push({ file, line: lineNumber(node), specifier, target, typeOnly });
    addObjectiveUse(node, /^datasets\/objectives\/(\w+)\.ts$/.exec(target ?? '')?.[1]);
  }

  function addObjectiveUse(node, name) {
    if (objectives.includes(name)) objectiveUses.push({ line: lineNumber(node), name });
  }

  function addKindTest(node) {
    kindTests.push({ line: lineNumber(node), text: source.slice(node.start, node.end) });
  }

  new Visitor({
    ImportDeclaration: addImport,
    ImportExpression: addImport,
    TSImportType: addImport,
    ExportAllDeclaration: addImport,
    ExportNamedDeclaration: addImport,
    Literal: (node) => addObjectiveUse(node, node.value),
    Property: (node) => addObjectiveUse(node, node.key.name),
    BinaryExpression(node) {
      const comparesKind = /^[=!]==?$/.test(node.operator) && (isKind(node.left) || isKind(node.right));
      const probesProperty = node.operator === 'in' && KIND_PROPERTIES.includes(node.left.value);
      if (comparesKind || probesProperty) addKindTest(node);
    },
    SwitchCase(node) {
      if (isKind(node.test)) addKindTest(node.test);
    },
  }).visit(program);
  return { imports, kindTests, objectiveUses };
}

/** A depth-first search. Each import that leads back to a file on the current path closes one cycle. */
function findCycles(importsByFile) {
  const cycles = [];
  const visited = new Set();
  const path = [];
  function visit(file) {
    visited.add(file);
    path.push(file);
    for (const { target, line } of importsByFile.get(file)) {
      if (path.includes(target)) cycles.push({ file, line, files: [file, ...path.slice(path.indexOf(target))] });
      else if (importsByFile.has(target) && !visited.has(target)) visit(target);
    }
    path.pop();
  }
  for (const file of importsByFile.keys()) if (!visited.has(file)) visit(file);
  return cycles;
}

/** Takes source text by path, and returns a `{ file, line, rule, message }` for each breach of a rule. */
export function findViolations(sources) {
  const violations = [];
  const importsByFile = new Map();
  const objectives = listObjectives(sources[OBJECTIVE_LIST]);
  for (const file of Object.keys(sources)) {
    const { imports, kindTests, objectiveUses } = parseFile(file, sources, objectives);
    importsByFile.set(file, imports);
    for (const imported of imports) {
      for (const [rule, check] of Object.entries(IMPORT_RULES)) {
        const message = check(imported);
        if (message) violations.push({ file, line: imported.line, rule, message });
      }
    }
    for (const { line, name } of objectiveUses) {
      if (file === OBJECTIVE_LIST || file === `datasets/objectives/${name}.ts`) continue;
      const message = `names the objective ${name}. Ask the SupervisedObjective for what depends on it`;
      violations.push({ file, line, rule: 'objectives', message });
    }
    if (topFolder(file) === 'domains') continue;
    for (const { line, text } of kindTests)
      violations.push({
        file,
        line,
        rule: 'model-kinds',
        message: `tests the kind of model outside domains/: ${text}`,
      });
  }
  for (const { file, line, files } of findCycles(importsByFile))
    violations.push({ file, line, rule: 'cycles', message: `closes an import cycle: ${files.join(' -> ')}` });
  return violations;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const files = sourceFiles().filter((path) => /\.tsx?$/.test(path));
  const violations = findViolations(Object.fromEntries(files.map((path) => [path, readFileSync(path, 'utf8')])));
  for (const { file, line, rule, message } of violations) console.log(`${file}:${line} ${message} [${rule}]`);
  console.log(`Checked the imports of ${files.length} files. Violations: ${violations.length}.`);
  process.exitCode = violations.length ? 1 : 0;
}
