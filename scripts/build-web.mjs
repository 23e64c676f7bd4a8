// Bundles the pages that the server serves, and the template of report.html, into dist/pages.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const common = { bundle: true, minify: true, target: 'es2023', logLevel: 'warning', legalComments: 'eof' };

/** The server serves ONNX Runtime from its own installation: see server/transport/static-files.ts. */
const installedRuntime = {
  name: 'installed runtime',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^onnxruntime-web\/wasm$/ }, () => ({
      path: './ort.wasm.bundle.min.mjs',
      external: true,
    })),
};

export async function buildWeb() {
  await build({
    ...common,
    entryPoints: {
      join: 'web/join.ts',
      dashboard: 'web/dashboard.ts',
      worker: 'client/browser/worker.ts',
      style: 'web/style.css',
    },
    outdir: 'dist/pages',
    format: 'esm',
    splitting: true,
    plugins: [installedRuntime],
  });
  for (const page of ['join.html', 'dashboard.html']) copyFileSync(`web/${page}`, `dist/pages/${page}`);

  const [script] = (await build({ ...common, entryPoints: ['web/report.ts'], write: false })).outputFiles;
  const report = readFileSync('web/report.html', 'utf8')
    .replace('<!-- style -->', () => `<style>${readFileSync('dist/pages/style.css', 'utf8')}</style>`)
    .replace('<!-- script -->', () => `<script>${script.text}</script>`);
  writeFileSync('dist/pages/report.html', report);
}
