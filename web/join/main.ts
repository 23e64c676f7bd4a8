import { createStore, del, get, set } from 'idb-keyval';
import { type Client, type ClientOptions, createClient, type Proposal } from '../../client/browser/index.js';
import { approvalKey } from '../../client/sdk/client-proxy.js';
import { parseInvitation } from '../../federation/invitation.js';
import { formatRoundOutOf, isEndless } from '../../federation/schedule.js';
import { getErrorMessage } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { renderProposal } from './consent.js';
import { byId, progressBar, setChildren, showNotice } from './dom.js';

/** What the page needs to resume after a reload. The file is kept until the run ends or the person leaves. */
interface SavedSession {
  readonly format: 1;
  readonly invitation: string;
  readonly file: File;
  readonly backend: ClientOptions['backend'];
  readonly approvedTerms?: string;
}

const sessionStore = createStore('covey join page', 'visits');
const SESSION_KEY = 'visit';
const fileInput = byId<HTMLInputElement>('file');
const backendSelect = byId<HTMLSelectElement>('backend');
const [trainButton, pauseButton, leaveButton] = ['train', 'pause', 'leave'].map((id) => byId<HTMLButtonElement>(id));
const invitation = `${location.origin}/join${location.hash}`;

const showStep = (step: 'choose' | 'agree' | 'train' | 'done') => {
  document.body.dataset.step = step;
};
const showStatus = (text: string) => setChildren(byId('status'), text);
const showError = (text: string) => showNotice(text, 'bad');

function showClientEvents(client: Client): void {
  let rounds = 1;
  let paused = false;
  client.on('engine', ({ backend: name, device, advice }) =>
    setChildren(byId('device'), `${name === 'webgpu' ? 'GPU' : 'CPU'}: ${device}${advice ? `. ${advice}` : ''}`),
  );
  client.on('connected', (job) => {
    rounds = job.rounds;
    showNotice();
    showStatus('Waiting for a round.');
  });
  client.on('idle', () => showNotice('The server has no job yet. This page waits for one.', 'warn'));
  client.on('disconnected', ({ reason }) => showNotice(`No connection: ${reason}. Trying again.`, 'warn'));
  client.on('transfer', ({ what, doneBytes, totalBytes }) =>
    showNotice(doneBytes < totalBytes ? `${what}: ${formatBytes(doneBytes)} of ${formatBytes(totalBytes)}` : undefined),
  );
  client.on('started', ({ round, task }) => {
    showStatus(`Round ${formatRoundOutOf(round, rounds, ' of ')}: working on "${task}".`);
    setChildren(byId('progress'), !isEndless(rounds) && progressBar((round - 1) / rounds));
  });
  client.on('progress', ({ round, step, steps, computingFeatures }) => {
    const counted = computingFeatures ? 'computing features, row' : 'step';
    showStatus(`Round ${formatRoundOutOf(round, rounds, ' of ')}: ${counted} ${step} of ${steps}.`);
    setChildren(byId('progress'), !isEndless(rounds) && progressBar((round - 1 + step / steps) / rounds));
  });
  client.on('accepted', ({ round }) =>
    showStatus(`Round ${formatRoundOutOf(round, rounds, ' of ')}: sent. Waiting for the others.`),
  );
  client.on('late', ({ round }) => showStatus(`Round ${round} closed before this device had finished.`));
  client.on('refused', ({ round, reason }) => showError(`Round ${round} went without this device: ${reason}`));
  client.on('warning', ({ message }) => showNotice(message, 'warn'));
  client.on('paused', () => showStatus('Paused. Nothing is computed or sent.'));
  pauseButton.textContent = 'Pause';
  pauseButton.onclick = () => {
    paused = !paused;
    if (paused) client.pause();
    else client.resume();
    pauseButton.textContent = paused ? 'Resume' : 'Pause';
  };
}

async function requestConsent(proposal: Proposal, session: SavedSession): Promise<boolean> {
  showNotice();
  setChildren(byId('proposal'), ...renderProposal(proposal));
  if (approvalKey(proposal) !== session.approvedTerms) {
    showStep('agree');
    await new Promise((resolve) => {
      trainButton.onclick = resolve;
    });
    await set(SESSION_KEY, { ...session, approvedTerms: approvalKey(proposal) }, sessionStore).catch(() =>
      showNotice('The browser has no room for the file, so a reload will ask for it again.', 'warn'),
    );
  }
  showStep('train');
  return true;
}

async function joinRun(session: SavedSession): Promise<void> {
  const client = createClient({
    state: 'join page',
    data: session.file,
    backend: session.backend,
    workerUrl: '/assets/worker.js',
  });
  const leaveController = new AbortController();
  leaveButton.onclick = () => leaveController.abort();
  fileInput.disabled = true;
  document.body.dataset.chosen = '';
  setChildren(byId('chosen'), `${session.file.name}, ${formatBytes(session.file.size)}`);
  showNotice('Reading the file and asking the server for its job.');
  showClientEvents(client);
  try {
    await client.join(invitation, {
      once: true,
      signal: leaveController.signal,
      approve: (proposal) => requestConsent(proposal, session),
    });
    showStatus('The run has finished. Thank you. You can close this tab.');
    setChildren(byId('progress'), progressBar(1));
    showStep('done');
  } catch (error) {
    if (leaveController.signal.aborted) showNotice();
    else showError(getErrorMessage(error));
    fileInput.disabled = false;
    fileInput.value = '';
    delete document.body.dataset.chosen;
    showStep('choose');
  } finally {
    await Promise.all([client.close(), del(SESSION_KEY, sessionStore)]);
  }
}

fileInput.addEventListener('change', () => {
  const [file] = fileInput.files ?? [];
  if (file) void joinRun({ format: 1, invitation, file, backend: backendSelect.value as SavedSession['backend'] });
});
addEventListener('hashchange', () => location.reload());
setChildren(byId('host'), location.host);

try {
  parseInvitation(invitation);
  const savedSession = await get<SavedSession>(SESSION_KEY, sessionStore);
  if (savedSession?.invitation === invitation) void joinRun(savedSession);
} catch (error) {
  fileInput.disabled = true;
  showError(
    location.hash ? getErrorMessage(error) : 'This page needs an invitation link. Ask whoever runs the server for one.',
  );
}
