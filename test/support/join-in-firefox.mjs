// Usage: node join-in-firefox.mjs FIREFOX FOLDER. Trains on FOLDER/rows.csv in Firefox, and prints what the join page then
// shows. test/slow/join-firefox.test.ts runs it where there is no network but loopback.
// It speaks WebDriver BiDi itself, since Playwright sends commands that Firefox's long-term release lacks.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { WebSocket } from 'undici';
import { callAdmin } from '../../dist/server/access/admin-client.js';
import { serve } from '../../dist/server/index.js';

const PREFERENCES = {
  'toolkit.telemetry.enabled': false,
  'toolkit.telemetry.unified': false,
  'datareporting.healthreport.uploadEnabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  // With only loopback, Firefox would take itself for offline.
  'network.manage-offline-status': false,
};

function startFirefox(executable, home) {
  const profile = join(home, 'profile');
  mkdirSync(profile);
  const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});`);
  writeFileSync(join(profile, 'user.js'), lines.join('\n'));
  return spawn(executable, ['--headless', '--no-remote', '--profile', profile, '--remote-debugging-port=0'], {
    env: { PATH: process.env.PATH, HOME: home, MOZ_CRASHREPORTER_DISABLE: '1' },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
}

async function readAddress({ stderr }) {
  for await (const line of createInterface(stderr)) {
    const address = /WebDriver BiDi listening on (\S+)/.exec(line)?.[1];
    if (address) return address;
  }
  throw new Error('Firefox has ended without listening.');
}

/** Gives the function that sends a command, and resolves with its result. */
async function connect(address) {
  const socket = new WebSocket(`${address}/session`);
  const answers = new EventEmitter();
  socket.onmessage = ({ data }) => answers.emit('answer', JSON.parse(data));
  await once(socket, 'open');
  return async (method, params) => {
    socket.send(JSON.stringify({ id: 1, method, params }));
    const [{ result, error, message }] = await once(answers, 'answer');
    if (error || result.exceptionDetails) throw new Error(`${method}: ${message ?? result.exceptionDetails.text}`);
    return result;
  };
}

/** Runs in the page. It resolves with the element once there is one, and rejects if the page shows a problem first. */
function findElement(selector) {
  return new Promise((resolve, reject) => {
    const look = () => {
      const found = document.querySelector(selector);
      const problem = document.querySelector('.step.bad, .notice.bad');
      if (found) resolve(found);
      else if (problem) reject(new Error(problem.textContent));
      else setTimeout(look, 200);
    };
    look();
  });
}

const [executable, folder] = process.argv.slice(2);
const out = join(folder, 'run');
const job = { rounds: 3, model: 'linear', clients: { count: 1 }, train: { batchSize: 16, optimizer: { lr: 0.1 } } };
const server = await serve(job, { out, listen: '127.0.0.1:0', backend: 'cpu' });
const { invitation } = await callAdmin(out, 'Invite', { uses: 1, validSeconds: 3600, forBrowser: true, name: 'fox' });
const firefox = startFirefox(executable, folder);
try {
  const send = await connect(await readAddress(firefox));
  firefox.stderr.resume();
  await send('session.new', { capabilities: {} });
  const { context } = await send('browsingContext.create', { type: 'tab' });
  async function withElement(selector, use = (element) => element) {
    const expression = `(${findElement})(${JSON.stringify(selector)}).then(${use})`;
    return (await send('script.evaluate', { expression, target: { context }, awaitPromise: true })).result;
  }
  const readText = async (selector) => (await withElement(selector, (element) => element.textContent)).value;

  await send('browsingContext.navigate', { context, url: invitation, wait: 'complete' });
  const { sharedId } = await withElement('#file');
  await send('input.setFiles', { context, element: { sharedId }, files: [join(folder, 'rows.csv')] });
  await withElement('#agree', (button) => button.click());
  const end = await readText('[data-stage=ended] #step');
  const { metrics } = await server.finished;
  await server.close();

  await send('browsingContext.reload', { context, wait: 'complete' });
  await withElement('[name=cell]', (grams) => Object.assign(grams, { value: '180' }).form.requestSubmit());
  const prediction = await readText('#prediction .answer');
  console.log(JSON.stringify({ end, metrics, score: await readText('.figure .value'), prediction }));
} finally {
  firefox.kill();
  await Promise.all([once(firefox, 'exit'), server.close()]);
}
