import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Tensor } from '../kernels/graph/tensor.js';
import * as kernels from '../kernels/index.js';
import { LAYERS } from '../scripts/project.mjs';

const pages = [
  'README.md',
  ...readdirSync('docs', { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join('docs', name)),
];

const PROJECT_FOLDERS = [...LAYERS.flat(), 'docs', 'examples', 'python', 'scripts', 'test'];
/** A path from the project's root to a file or, with a final slash, a folder. A placeholder such as NAME does not match. */
const PROJECT_PATH = new RegExp(
  String.raw`(?<![\w./-])(?:${PROJECT_FOLDERS.join('|')})/(?:[a-z\d_.-]+/)*(?:[a-z\d_.-]+\.(?:ts|mjs|js|py|sh|md|yaml|proto|html|css)\b|(?=\x60))`,
  'g',
);

/** The page without its code blocks, in which `#` starts no heading and `[a](b)` is no link. */
const readProse = (page: string) => readFileSync(page, 'utf8').replace(/^ *```[\s\S]*?^ *```/gm, '');

/** The anchors that GitHub gives to a page's headings. */
const listAnchors = (page: string) =>
  [...readProse(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );

function linkResolves(page: string, link: string): boolean {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(target)) return false;
  return !anchor || !target.endsWith('.md') || listAnchors(target).includes(anchor);
}

const projectFileNames = new Set(
  PROJECT_FOLDERS.filter(existsSync)
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }))
    .map((path) => basename(path)),
);

describe.each(pages)('%s', (page) => {
  test('links only to files and headings that exist', () => {
    const links = [...readProse(page).matchAll(/\]\((?![a-z]+:)([^)\s]+)\)/g)].map(([, link]) => link);
    expect(links.filter((link) => !linkResolves(page, link))).toEqual([]);
  });

  test('names only source paths that exist', () => {
    const text = readFileSync(page, 'utf8').replace(/\]\([^)\s]+\)/g, ']');
    const paths = text.match(PROJECT_PATH) ?? [];
    expect(paths.filter((path) => !existsSync(path))).toEqual([]);
  });

  test('names, without their folder, only source files that exist', () => {
    const names = [...readProse(page).matchAll(/`([a-z\d-]+\.ts)`/g)].map(([, name]) => name);
    expect(names.filter((name) => !projectFileNames.has(name))).toEqual([]);
  });
});

test('the table of tensor operations lists each one', () => {
  const [, section] = readProse('docs/own-models.md').split('### Tensor operations');
  const rows = section.split('\n## ')[0].match(/^\|.*/gm);
  const listed = rows.flatMap((row) => row.split('|')[2].match(/\w+/g) ?? []).filter((name) => name !== 'Operations');
  const others = ['constructor', 'rank', 'axis', 'gradients', 'symbolic'];
  const operations = [...Object.getOwnPropertyNames(Tensor.prototype), ...Object.keys(kernels)];
  expect(listed.toSorted()).toEqual(operations.filter((name) => !others.includes(name)).toSorted());
});
