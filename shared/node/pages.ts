import { readFile } from 'node:fs/promises';
import { packagePath, writeAtomically } from './files.js';

const EMBEDDED_DATA = /(?<=<script id="data" type="application\/json">)[^<]*(?=<\/script>)/;

/** Writes a page that needs no other file: the template of this name in dist/pages, with `data` inside it. */
export async function writePage(path: string, templateName: string, data: unknown): Promise<void> {
  // Escaping "<" keeps any text in the data from ending its script element.
  const json = JSON.stringify(data).replaceAll('<', '\\u003c');
  const template = await readFile(packagePath('dist', 'pages', `${templateName}.html`), 'utf8');
  const html = template.replace(EMBEDDED_DATA, () => json);
  await writeAtomically(path, html, { durable: false });
}

/** The data that `writePage` put into a page. Throws if there is none. */
export const parsePageData = (html: string): unknown => JSON.parse(EMBEDDED_DATA.exec(html)?.[0] ?? '');
