import { createStore, del, get, set } from 'idb-keyval';
import { type Client, type ClientOptions, createClient, type Proposal } from '../client/browser/index.js';
import { termsOf } from '../client/sdk/facade.js';
import { messageOf } from '../shared/errors.js';
import { parseInvitation } from '../shared/invitation.js';
import { size } from '../shared/words.js';
import { describeProposal } from './consent.js';
import { bar, byId, element, fill } from './dom.js';

/** What a reload needs to carry on. The file's bytes are kept until the run ends or the person leaves. */
interface Visit {
  readonly format: 1;
  readonly invitation: string;
  readonly file: File;
  readonly backend: ClientOptions['backend'];
  readonly approvedTerms?: string;
}

const visits = createStore('covey join page', 'visits');
const picker = byId<HTMLInputElement>('file');
const backend = byId<HTMLSelectElement>('backend');
const [train, pause, leave] = ['train', 'pause', 'leave'].map((id) => byId<HTMLButtonElement>(id));
const invitation = `${location.origin}/join${location.hash}`;

const showStep = (step: 'choose' | 'agree' | 'train' | 'done') => {
  document.body.dataset.step = step;
};
const status = (text: string) => fill(byId('status'), text);
const notice = (text?: string, tone = 'bad') => fill(byId('notice'), text && element('p', `note ${tone}`, text));

function follow(client: Client): void {
  let [rounds, paused] = [1, false];
  client.on('engine', ({ backend: name, device }) =>
    fill(byId('device'), `${name === 'webgpu' ? 'GPU' : 'CPU'}: ${device}`),
  );
  client.on('connected', (job) => {
    rounds = job.rounds;
    notice();
    status('Waiting for a round.');
  });
  client.on('idle', () => notice('The server has no job yet. This page waits for one.', 'warn'));
  client.on('disconnected', ({ reason }) => notice(`No connection: ${reason}. Trying again.`, 'warn'));
  client.on('transfer', ({ what, doneBytes, totalBytes }) =>
    notice(doneBytes < totalBytes ? `${what}: ${size(doneBytes)} of ${size(totalBytes)}` : undefined, ''),
  );
  client.on('started', ({ round, task }) => {
    status(`Round ${round} of ${rounds}: working on "${task}".`);
    fill(byId('progress'), bar((round - 1) / rounds));
  });
  client.on('accepted', ({ round }) => status(`Round ${round} of ${rounds}: sent. Waiting for the others.`));
  client.on('late', ({ round }) => status(`Round ${round} closed before this device had finished.`));
  client.on('refused', ({ round, reason }) => notice(`Round ${round} went without this device: ${reason}`));
  client.on('warning', ({ message }) => notice(message, 'warn'));
  client.on('paused', () => status('Paused. Nothing is computed or sent.'));
  pause.textContent = 'Pause';
  pause.onclick = () => {
    paused = !paused;
    client[paused ? 'pause' : 'resume']();
    pause.textContent = paused ? 'Resume' : 'Pause';
  };
}

async function agreeTo(proposal: Proposal, visit: Visit): Promise<boolean> {
  notice();
  fill(byId('proposal'), ...describeProposal(proposal));
  if (termsOf(proposal) !== visit.approvedTerms) {
    showStep('agree');
    await new Promise((clicked) => {
      train.onclick = clicked;
    });
    await set('visit', { ...visit, approvedTerms: termsOf(proposal) }, visits).catch(() =>
      notice('The browser has no room for the file, so a reload will ask for it again.', 'warn'),
    );
  }
  showStep('train');
  return true;
}

async function takePart(visit: Visit): Promise<void> {
  const client = createClient({
    state: 'join page',
    data: visit.file,
    backend: visit.backend,
    workerUrl: '/assets/worker.js',
  });
  const left = new AbortController();
  leave.onclick = () => left.abort();
  picker.disabled = true;
  document.body.dataset.chosen = '';
  fill(byId('chosen'), `${visit.file.name}, ${size(visit.file.size)}`);
  notice('Reading the file and asking the server for its job.', '');
  follow(client);
  try {
    await client.join(invitation, { once: true, signal: left.signal, approve: (proposal) => agreeTo(proposal, visit) });
    status('The run has finished. Thank you. You can close this tab.');
    fill(byId('progress'), bar(1));
    showStep('done');
  } catch (error) {
    notice(left.signal.aborted ? undefined : messageOf(error));
    [picker.disabled, picker.value] = [false, ''];
    delete document.body.dataset.chosen;
    showStep('choose');
  } finally {
    await Promise.all([client.close(), del('visit', visits)]);
  }
}

picker.addEventListener('change', () => {
  const [file] = picker.files ?? [];
  if (file) void takePart({ format: 1, invitation, file, backend: backend.value as Visit['backend'] });
});
addEventListener('hashchange', () => location.reload());
fill(byId('host'), location.host);

try {
  parseInvitation(invitation);
  const earlier = await get<Visit>('visit', visits);
  if (earlier?.invitation === invitation) void takePart(earlier);
} catch (error) {
  picker.disabled = true;
  notice(location.hash ? messageOf(error) : 'This page needs an invitation link. Ask whoever runs the server for one.');
}
