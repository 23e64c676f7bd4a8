import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { generate } from 'selfsigned';
import { onTestFinished } from 'vitest';
import { scratch } from './files.js';

/** The only names that resolve are this one and localhost, so the browser can reach nothing but loopback. */
export const SERVER_NAME = 'covey.test';

const FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-quic',
  '--disable-sync',
  '--no-proxy-server',
  `--host-resolver-rules=MAP ${SERVER_NAME} 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
];

/** An authority of the test's own, and a certificate from it for the server. Gives the files' paths. */
export async function testAuthority() {
  const options = { keyType: 'ec', algorithm: 'sha256' };
  const authority = await generate([{ name: 'commonName', value: 'Covey test authority' }], {
    ...options,
    extensions: [
      { name: 'basicConstraints', cA: true, critical: true },
      { name: 'keyUsage', keyCertSign: true, critical: true },
    ],
  });
  const altNames = [
    { type: 2, value: SERVER_NAME },
    { type: 7, ip: '127.0.0.1' },
  ];
  const leaf = await generate([{ name: 'commonName', value: SERVER_NAME }], {
    ...options,
    ca: { key: authority.private, cert: authority.cert },
    extensions: [
      { name: 'subjectAltName', altNames },
      { name: 'extKeyUsage', serverAuth: true },
    ],
  });
  const folder = scratch({ ca: authority.cert, cert: leaf.cert, key: leaf.private });
  return { ca: join(folder, 'ca'), cert: join(folder, 'cert'), key: join(folder, 'key') };
}

/**
 * Real Chromium, from `$CHROMIUM` or the path, with a home of its own that trusts `ca`. With `gpu` it has WebGPU, on
 * SwiftShader.
 */
export async function launch({ gpu = false, ca } = {}) {
  const HOME = scratch();
  if (ca) {
    const script =
      'mkdir -p "$1" && certutil -d "sql:$1" -N --empty-password && certutil -d "sql:$1" -A -t C,, -n test -i "$2"';
    execFileSync('sh', ['-c', script, 'sh', join(HOME, '.pki', 'nssdb'), ca]);
  }
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
    args: [...FLAGS, gpu ? '--enable-unsafe-webgpu' : '--disable-gpu'],
    env: { PATH: process.env.PATH, HOME },
  });
  onTestFinished(() => browser.close());

  /** A tab with storage of its own. `errors` gathers what its scripts throw. */
  async function open(url, options) {
    const page = await (await browser.newContext(options)).newPage();
    const errors = [];
    page.on('pageerror', ({ message }) => errors.push(message)).setDefaultTimeout(180_000);
    await page.goto(url);
    return Object.assign(page, { errors });
  }
  return Object.assign(browser, { open });
}

/** Picks a file on the join page. */
export const chooseFile = (page, name, content, input = '#file') =>
  page.setInputFiles(input, { name, mimeType: 'text/plain', buffer: Buffer.from(content) });

/** Gives the text of the join page's consent, or throws with the problem that the page shows instead. */
export async function seeConsent(page) {
  await page.locator('#agree, .step .notice.bad').waitFor();
  const text = await page.innerText('.step');
  if (!(await page.isVisible('#agree'))) throw new Error(text);
  return text;
}

/** Does on the join page what a person would. Gives the text that they agreed to. */
export async function joinWith(page, name, content, backend) {
  if (backend) {
    await page.getByText('Options').click();
    await page.selectOption('#backend', backend);
  }
  await chooseFile(page, name, content);
  const consent = await seeConsent(page);
  await page.click('#agree');
  return consent;
}

export async function seeFinish(page) {
  await page.locator('[data-stage=ended]').waitFor();
  if ((await page.textContent('#step')) !== 'The run has finished') throw new Error(await page.innerText('.step'));
}
