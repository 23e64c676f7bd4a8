import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as vite from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { callAdmin } from '../../server/access/admin-client.js';
import { packagePath } from '../../shared/node/files.js';
import { launch } from '../support/browser.js';
import { serve } from '../support/federation.js';
import { scratch } from '../support/files.js';

// bundling.test.ts installs the packed release. The example itself links to the checkout, which Vite treats as source.
test.skipIf(process.env.CI)('in a checkout, the Vite example trains at its first Join, with no reload', async () => {
  const root = scratch();
  cpSync(packagePath('examples', 'vite'), root, { recursive: true, filter: (path) => !path.endsWith('node_modules') });
  mkdirSync(join(root, 'node_modules'));
  symlinkSync(packagePath(), join(root, 'node_modules', 'covey-fl'));
  const settings = { host: '127.0.0.1', port: 0, watch: null, fs: { allow: [root, packagePath()] } };
  const devServer = await vite.createServer({ root, logLevel: 'error', server: settings });
  onTestFinished(() => devServer.close());
  const origin = (await devServer.listen()).resolvedUrls.local[0].slice(0, -1);

  const job = parse(readFileSync(packagePath('examples', 'edge.yaml'), 'utf8'));
  const server = await serve({ ...job, rounds: 1, clients: { count: 1 } }, { allowOrigins: [origin] });
  const { invitation } = await callAdmin(server.out, 'Invite', { uses: 1, validSeconds: 600, forBrowser: true });
  const page = await (await launch()).open(origin);
  const reloaded = new Promise((resolve) => page.once('load', () => resolve('The page was reloaded.')));
  await page.fill('[name=invitation]', invitation);
  await page.click('[type=submit]');
  expect(await Promise.race([reloaded, page.getByText(/Finished|Error/).textContent()])).toContain('Finished');
});
