import { describe, expect, test } from 'vitest';
import { findViolations } from '../scripts/check-imports.mjs';

const brokenRules = (sources) => findViolations(sources).map(({ rule }) => rule);

describe('the import check refuses', () => {
  test.each([
    ['layers', 'kernels/a.ts', "import { b } from '../methods/b.js';"],
    ['layers', 'kernels/a.ts', "import type { B } from '../methods/b.js';"],
    ['layers', 'kernels/a.ts', "type B = import('../methods/b.js').B;"],
    ['layers', 'client/node/a.ts', "const b = await import('../../server/b.js');"],
    ['layers', 'simulations/a.ts', "export { b } from '../testing/b.js';"],
    ['layers', 'testing/a.ts', "import '../relay/b.js';"],
    ['browser', 'methods/a.ts', "import { readFile } from 'node:fs';"],
    ['browser', 'methods/a.ts', "import { readFile } from 'fs';"],
    ['browser', 'client/a.ts', "export * from './node/b.js';"],
    ['browser', 'web/a.ts', "import '../protos/load.js';"],
    ['public-entries', 'methods/averaging/a.ts', "import '../../shared/math.js';"],
    ['public-entries', 'methods/averaging/a.ts', "import '../toolkit/averaging.js';"],
    ['public-entries', 'methods/distillation/a.ts', "import '../rl/grpo.js';"],
    ['public-entries', 'methods/ranking/calir.ts', "import '../../models/ranking/lasar/ranker.js';"],
    ['papers', 'methods/index.ts', "export * from './rl/grpo.js';"],
    ['papers', 'simulations/a.ts', "import type { B } from '../methods/personalization/fedpdm/client.js';"],
    ['papers', 'models/ranking/generative/a.ts', "import '../calir/ranker.js';"],
    ['papers', 'models/ranking/built-in-option-types.ts', "import { options } from './calir/options.js';"],
    ['model-kinds', 'jobs/a.ts', "const isText = model.kind === 'language';"],
    ['model-kinds', 'jobs/a.ts', "const isOther = 'classifier' !== kind;"],
    ['model-kinds', 'jobs/a.ts', "switch (kind) { case 'ranking': break; }"],
    ...['rank', 'forward', 'classes', 'records', 'stages', 'provisions'].map((property) => [
      'model-kinds',
      'jobs/a.ts',
      `const found = '${property}' in value;`,
    ]),
  ])('by the rule "%s", in %s: %s', (rule, file, source) => {
    expect(brokenRules({ [file]: source })).toEqual([rule]);
  });

  test.each([
    "import { a } from './a.js';",
    "import type { A } from './a.js';",
    "type A = import('./a.js').A;",
    "export * from './a.js';",
    "const load = () => import('./a.js');",
  ])('a cycle that is closed by: %s', (source) => {
    const sources = { 'shared/a.ts': "import './b.js';", 'shared/b.ts': "import './c.js';", 'shared/c.ts': source };
    expect(findViolations(sources)).toEqual([
      {
        file: 'shared/c.ts',
        line: 1,
        rule: 'cycles',
        message: 'closes an import cycle: shared/c.ts -> shared/a.ts -> shared/b.ts -> shared/c.ts',
      },
    ]);
  });

  test('a file that it cannot parse', () => {
    expect(() => findViolations({ 'shared/a.ts': 'import {' })).toThrow('Cannot parse shared/a.ts');
  });
});

describe('an objective that is in the list', () => {
  const list = {
    'datasets/objectives/index.ts':
      "import { survival } from './survival.js'; const OBJECTIVE_LIST = [classification, regression, survival];",
  };

  test.each([
    "const isSurvival = task === 'survival';",
    "const found = ['survival'].includes(task);",
    'const scorers = { survival: createScorer };',
    "import { survival } from '../datasets/objectives/survival.js';",
  ])('may not be named in general code: %s', (source) => {
    expect(brokenRules({ ...list, 'domains/a.ts': source })).toEqual(['objectives']);
  });

  test.each([
    ['datasets/objectives/survival.ts', "export const survival = { name: 'survival' };"],
    ['cli/a.ts', "const advice = 'Set data.task to survival.';"],
    ['datasets/a.ts', "const isNumeric = task === 'regression';"],
  ])('may be named in %s: %s', (file, source) => {
    expect(brokenRules({ ...list, [file]: source })).toEqual([]);
  });
});

describe('the import check allows', () => {
  test.each([
    ['client/node/a.ts', "import 'node:fs'; import { b } from '../../methods/b.js';"],
    ['testing/a.ts', "import '../simulations/simulate.js';"],
    ['methods/rl/hacpo/a.ts', "import '../../index.js'; import '../../../kernels/index.js'; import '../grpo.js';"],
    ['methods/ranking/calir.ts', "import '../../models/ranking/calir/ranker.js';"],
    ['methods/ranking/unpair-gr/a.ts', "import '../../../models/ranking/unpair-gr/ranker.js';"],
    ['methods/builtins.ts', "import './rl/grpo.js';"],
    ['jobs/builtins.ts', "import '../models/ranking/calir/ranker.js';"],
    ['applications/a.ts', "import '../methods/personalization/fedpdm/client.js';"],
    ['models/ranking/built-in-option-types.ts', "import type { Options } from './calir/options.js';"],
    ['models/index.ts', "export * from './ranking/generative/trie.js';"],
    ['domains/a.ts', "const isText = model.kind === 'language' || 'records' in rows;"],
    ['methods/rl/a.ts', "const definition = { trains: 'language' };"],
    ['kernels/a.ts', "// import '../methods/b.js'; kind === 'language'"],
  ])('in %s: %s', (file, source) => {
    expect(brokenRules({ [file]: source })).toEqual([]);
  });

  test('two paths to one file', () => {
    const sources = {
      'shared/a.ts': "import './b.js'; import './c.js';",
      'shared/b.ts': "import './c.js';",
      'shared/c.ts': '',
    };
    expect(brokenRules(sources)).toEqual([]);
  });
});
