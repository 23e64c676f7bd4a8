// Bundles the pages that the server serves, and the templates of those that are one file, into dist/pages.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const common = {
  bundle: true,
  minify: true,
  target: 'es2023',
  logLevel: 'warning',
  legalComments: 'eof',
  outdir: 'dist/pages',
};

/** The server serves ONNX Runtime from its own installation: see server/transport/static-files.ts. */
const installedRuntime = {
  name: 'installed runtime',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^onnxruntime-web\/wasm$/ }, () => ({
      path: './ort.wasm.bundle.min.mjs',
      external: true,
    })),
};

/** Each page is a folder of web/, with an index.html, a main script and a style.css. */
const SERVED_PAGES = ['join', 'dashboard'];
const SINGLE_FILE_PAGES = ['report', 'experiment'];

const entryPoints = (page) => ['main', 'style.css'].map((file) => ({ in: `./web/${page}/${file}`, out: page }));

async function buildServedPages() {
  await build({
    ...common,
    entryPoints: [...SERVED_PAGES.flatMap(entryPoints), { in: 'client/browser/worker.ts', out: 'worker' }],
    format: 'esm',
    splitting: true,
    plugins: [installedRuntime],
  });
  for (const page of SERVED_PAGES) copyFileSync(`web/${page}/index.html`, `dist/pages/${page}.html`);
}

async function buildSingleFilePage(page) {
  const { outputFiles } = await build({ ...common, entryPoints: entryPoints(page), write: false });
  const output = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
  const html = readFileSync(`web/${page}/index.html`, 'utf8')
    .replace('<!-- style -->', () => `<style>${output('.css')}</style>`)
    .replace('<!-- script -->', () => `<script>${output('.js')}</script>`);
  writeFileSync(`dist/pages/${page}.html`, html);
}

export async function buildWeb() {
  await buildServedPages();
  await Promise.all(SINGLE_FILE_PAGES.map(buildSingleFilePage));
}
