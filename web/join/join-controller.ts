import { type Client, type ClientOptions, createClient, type Proposal } from '../../client/browser/index.js';
import { approvalKey } from '../../client/sdk/client-proxy.js';
import { parseInvitation } from '../../federation/invitation.js';
import type { InvitationPreview } from '../../federation/invitation-preview.js';
import { sleep } from '../../shared/async/abort.js';
import { getErrorMessage } from '../../shared/errors.js';
import { checkInWorker } from './chosen-data.js';
import { addScore, showClientActivity } from './client-activity.js';
import { deleteOfflineCopy, keepOfflineCopy } from './offline-copy.js';
import type { Obstacle, PageStore } from './page-state.js';
import { PreviewClient, type ServerAnswer } from './preview-client.js';
import { becomeOnlyTab } from './tab-lock.js';
import type { ChosenData, TrainingChoices, Visit, VisitEnd } from './visit-store.js';
import * as storage from './visit-store.js';

const POLL_MS = 10_000;
/** After this long without its server, the page stops and deletes its copy of the data. */
export const GIVE_UP_MINUTES = 30;
/** A laptop that wakes has been out of touch for long, and may still need a moment to find its network. */
const MIN_FAILED_POLLS = 3;

/** One try at taking part, from the check of a file until the client stops. Its abort reason may be a `VisitEnd`. */
interface Attempt {
  readonly stop: AbortController;
  client?: Client;
  agree?: () => void;
  done?: Promise<void>;
}

const openClient = (options: Pick<ClientOptions, 'data' | 'backend'> = {}) =>
  createClient({ ...options, state: storage.CLIENT_STATE, workerUrl: '/assets/worker.js' });

function findObstacle(answer: ServerAnswer): Obstacle | undefined {
  if (answer.state !== 'open') return answer.state;
  if (!answer.job) return 'noJob';
  if (answer.end) return 'jobEnded';
  return answer.job.request ? undefined : 'unsupported';
}

/** How a visit has ended, if the server's answer shows that it has. */
function findEnd(answer: ServerAnswer): VisitEnd | undefined {
  if (answer.state === 'unreachable') return undefined;
  if (answer.state !== 'open') return { reason: answer.state === 'keyRevoked' ? 'revoked' : 'replaced' };
  return answer.end && { reason: answer.end.state as VisitEnd['reason'], detail: answer.end.note };
}

function explainFailure(message: string): VisitEnd {
  const detail = /^The run failed on the server\. (.*)/s.exec(message)?.[1];
  if (detail === undefined) return { reason: 'error', detail: message };
  return detail === 'The job was cancelled.' ? { reason: 'cancelled' } : { reason: 'failed', detail };
}

/** Does all that the join page does, and puts the outcome in a store for the view. */
export class JoinController {
  #previews: PreviewClient | undefined;
  #attempt: Attempt | undefined;
  /** Uses the stored model while no client trains. */
  #modelClient: Client | undefined;
  #offlineCopy: Promise<void> | undefined;
  #wakePoll = new AbortController();
  #failedPolls = 0;

  /** `link` is the invitation in the page's address, if it has one. */
  constructor(
    private readonly store: PageStore,
    private link: string | undefined,
  ) {}

  async start(): Promise<void> {
    if (!isSecureContext) return this.#block('insecure');
    await becomeOnlyTab(() => this.#block('otherTab'));
    let data: ChosenData | undefined;
    try {
      data = await this.#restore();
    } catch {
      return this.#block('noStorage');
    }
    const { visit } = this.store.state;
    this.link ??= visit?.invitation;
    if (!this.link) return this.#block('noLink');
    try {
      this.#previews = new PreviewClient(parseInvitation(this.link));
    } catch {
      return this.#block('damagedLink');
    }
    // A run that is under way goes on, whichever link has opened the page.
    if (visit && !visit.end && data) {
      this.store.update({ stage: { name: 'training' } });
      this.#begin(data, (attempt) => this.#train(attempt, data, visit));
    } else if (visit && (!visit.end || visit.invitation === this.link)) {
      await this.#end(visit.end ?? { reason: 'error', detail: `The browser has no copy of ${visit.dataName}.` });
    } else this.store.update({ stage: { name: 'loading' } });
    addEventListener('online', () => this.#wakePoll.abort());
    await this.#pollUntilDeleted();
  }

  /** Checks the data on this device, and only then signs in to learn what the job would send. */
  choose(data: ChosenData, choices: TrainingChoices): void {
    this.store.update({
      stage: { name: 'checking', dataName: data.name },
      warnings: [],
      activity: { name: 'connecting' },
    });
    this.#begin(data, async (attempt) => {
      // Other sites may have settled the columns since the page last asked.
      const obstacle = this.#noteOffer(await this.#ask());
      attempt.stop.signal.throwIfAborted();
      const { offer } = this.store.state;
      if (!offer) return this.#block(obstacle ?? 'noJob');
      this.store.update({ warnings: await checkInWorker(data, offer.job, attempt.stop.signal) });
      await this.#train(attempt, data, choices);
    });
  }

  agree(): void {
    this.#attempt?.agree?.();
  }

  /** Before consent it goes back to the choice of a file, and afterwards it ends the visit. */
  leave(): void {
    this.#attempt?.stop.abort({ reason: 'left' } satisfies VisitEnd);
  }

  async setPaused(paused: boolean): Promise<void> {
    if (paused) this.#attempt?.client?.pause();
    else this.#attempt?.client?.resume();
    this.store.update({ activity: { name: 'connecting' } });
    await this.#updateVisit({ paused, lastContactMs: Date.now() });
  }

  joinAgain(): void {
    this.store.update({ stage: { name: 'choose' }, warnings: [] });
    this.#storeOfflineCopy();
  }

  /** A client with which to use the stored model. */
  getModelClient(): Client {
    if (this.#attempt?.client) return this.#attempt.client;
    this.#modelClient ??= openClient();
    return this.#modelClient;
  }

  async deleteEverything(): Promise<void> {
    this.#previews = undefined;
    this.leave();
    await this.#attempt?.done;
    await this.#closeModelClient();
    await this.#offlineCopy;
    await Promise.all([storage.deleteEverything(), deleteOfflineCopy()]);
    this.store.update({ visit: undefined, offer: undefined, model: undefined, hasKey: false, hasDataCopy: false });
    this.#block('deleted');
  }

  #block(obstacle: Obstacle): void {
    this.store.update({ stage: { name: 'blocked', obstacle } });
  }

  /** Reads what an earlier page has stored, and gives its copy of the data. */
  async #restore(): Promise<ChosenData | undefined> {
    const visit = await storage.loadVisit();
    const data = await storage.loadData();
    this.store.update({ visit, hasDataCopy: data !== undefined, hasKey: await storage.hasKey() });
    if (visit) this.#storeOfflineCopy();
    if (await storage.hasModel()) await this.#describeModel();
    return data;
  }

  async #describeModel(): Promise<void> {
    try {
      this.store.update({ model: await this.getModelClient().describeModel() });
    } catch (error) {
      this.store.warn(getErrorMessage(error));
    }
  }

  async #closeModelClient(): Promise<void> {
    const client = this.#modelClient;
    this.#modelClient = undefined;
    await client?.close();
  }

  #storeOfflineCopy(): void {
    this.#offlineCopy ??= keepOfflineCopy().then((worksOffline) => this.store.update({ worksOffline }));
  }

  async #updateVisit(changes: Partial<Visit>): Promise<void> {
    const { visit } = this.store.state;
    if (!visit) return;
    const updated = { ...visit, ...changes };
    this.store.update({ visit: updated });
    await storage.saveVisit(updated).catch(() => this.store.warn("The browser's storage is full."));
  }

  async #ask(jobName?: string): Promise<ServerAnswer> {
    return (await this.#previews?.ask(jobName)) ?? { state: 'unreachable' };
  }

  /** While the client is connected it hears of everything by itself. At other times the page has to ask. */
  async #pollUntilDeleted(): Promise<void> {
    while (this.#previews) {
      this.#wakePoll = new AbortController();
      const { stage, visit, activity } = this.store.state;
      const isConnected = !visit?.paused && !['connecting', 'offline'].includes(activity.name);
      if (stage.name === 'training' && !isConnected) await this.#watchRun();
      else if (!this.#attempt && (await this.#watchOffer()) === 'keyRevoked') return;
      await sleep(POLL_MS, this.#wakePoll.signal);
    }
  }

  #noteOffer(answer: ServerAnswer): Obstacle | undefined {
    const obstacle = findObstacle(answer);
    const { job, group } = answer as InvitationPreview;
    this.store.update({ offer: job && !obstacle ? { job, group } : undefined });
    return obstacle;
  }

  async #watchOffer(): Promise<Obstacle | undefined> {
    let answer = await this.#ask();
    // A revoked key can never enrol again. A new link lets this browser start over as a new site.
    if (answer.state === 'keyRevoked' && this.link !== this.store.state.visit?.invitation) {
      await storage.deleteKey();
      answer = await this.#ask();
    }
    if (this.#attempt || !this.#previews) return undefined;
    // One lost request must not take the file dialog away. Choosing a file asks again.
    if (answer.state === 'unreachable' && this.store.state.stage.name === 'choose' && this.store.state.offer)
      return undefined;
    const obstacle = this.#noteOffer(answer);
    const { stage } = this.store.state;
    if (stage.name === 'ended') return obstacle;
    if (obstacle) this.#block(obstacle);
    else if (stage.name !== 'choose') this.joinAgain();
    return obstacle;
  }

  /** Ends a visit whose run has ended unseen, or whose server has been gone for long. */
  async #watchRun(): Promise<void> {
    const attempt = this.#attempt;
    const answer = await this.#ask(this.store.state.visit?.job?.name);
    const { visit } = this.store.state;
    if (!attempt || attempt !== this.#attempt || !visit) return;
    if (answer.state === 'unreachable') {
      this.#failedPolls = navigator.onLine ? this.#failedPolls + 1 : 0;
      const isOverdue = Date.now() - visit.lastContactMs > GIVE_UP_MINUTES * 60_000;
      if (isOverdue && this.#failedPolls >= MIN_FAILED_POLLS) attempt.stop.abort({ reason: 'unreachable' });
      return;
    }
    this.#failedPolls = 0;
    const { job } = answer as InvitationPreview;
    await this.#updateVisit({ lastContactMs: Date.now(), job: visit.job ?? job });
    // A client that is about to connect to its own run gets the end from there, with the final model and its score.
    const willConnect = !visit.paused && job?.runId === (visit.job ?? job)?.runId;
    const end = findEnd(answer);
    if (end && !willConnect) attempt.stop.abort(end);
  }

  #begin(data: ChosenData, work: (attempt: Attempt) => Promise<void>): void {
    const attempt: Attempt = { stop: new AbortController() };
    this.#attempt = attempt;
    attempt.done = work(attempt)
      .catch((error) => this.#recover(attempt, data, error))
      .finally(() => this.#release(attempt));
  }

  /** Stops an attempt's client. The person may begin another attempt as soon as the page shows that this one is over. */
  async #release(attempt: Attempt): Promise<void> {
    const { client } = attempt;
    attempt.client = undefined;
    await client?.close();
    if (this.#attempt === attempt) this.#attempt = undefined;
  }

  async #train(attempt: Attempt, data: ChosenData, choices: TrainingChoices): Promise<void> {
    await this.#closeModelClient();
    const client = openClient({ data, backend: choices.backend });
    attempt.client = client;
    showClientActivity(client, this.store);
    client.on('scored', (latest) => {
      const scores = addScore(this.store.state.visit?.scores ?? [], latest);
      void this.#updateVisit({ scores, lastContactMs: Date.now() });
    });
    let isConnected = false;
    client.on('connected', () => {
      isConnected = true;
    });
    client.on('disconnected', () => {
      if (isConnected) void this.#updateVisit({ lastContactMs: Date.now() });
      isConnected = false;
    });
    client.on('idle', () => this.#noteIdleServer(attempt));
    client.on('model', () => {
      if (!this.store.state.model) void this.#describeModel();
    });
    const { stage, visit } = this.store.state;
    const resumed = stage.name === 'training' ? visit : undefined;
    if (resumed?.paused) client.pause();
    await client.join(resumed?.invitation ?? (this.link as string), {
      once: true,
      score: true,
      group: choices.group,
      signal: attempt.stop.signal,
      approve: (proposal) => this.#requestConsent(attempt, proposal, data, choices),
    });
    if (await storage.hasModel()) await this.#describeModel();
    await this.#end({ reason: 'finished' });
  }

  #noteIdleServer(attempt: Attempt): void {
    if (this.store.state.stage.name !== 'training') attempt.stop.abort({ reason: 'left' });
    this.#wakePoll.abort();
  }

  /** It never answers no. A declined job counts against a run, and the person may only want to pick another file. */
  async #requestConsent(attempt: Attempt, proposal: Proposal, data: ChosenData, choices: TrainingChoices) {
    const { stage, visit } = this.store.state;
    const approvedTerms = approvalKey(proposal);
    if (stage.name === 'training' && approvedTerms === visit?.approvedTerms) return true;
    this.#previews?.retryKey();
    const agreed = new Promise<void>((resolve) => {
      attempt.agree = resolve;
    });
    if (stage.name === 'training') {
      // The server has moved on to its next job, or has changed this one.
      const end = findEnd(await this.#ask(visit?.job?.name));
      if (end) attempt.stop.abort(end);
    }
    if (proposal.runId !== this.store.state.offer?.job.runId) this.#noteOffer(await this.#ask());
    if (!attempt.stop.signal.aborted)
      this.store.update({ stage: { name: 'consent', dataName: data.name, proposal }, hasKey: true });
    await agreed;
    attempt.agree = undefined;
    await this.#beginVisit(proposal, data, choices);
    return true;
  }

  async #beginVisit(proposal: Proposal, data: ChosenData, { backend, group }: TrainingChoices): Promise<void> {
    const { offer, visit: earlier } = this.store.state;
    const visit: Visit = {
      format: 2,
      invitation: this.link as string,
      job: offer?.job,
      dataName: data.name,
      approvedTerms: approvalKey(proposal),
      backend,
      group,
      paused: false,
      scores: [],
      lastContactMs: Date.now(),
    };
    const isSameRun = earlier?.job?.runId === proposal.runId;
    const model = isSameRun ? this.store.state.model : undefined;
    this.store.update({ stage: { name: 'training' }, activity: { name: 'connecting' }, visit, model });
    if (!isSameRun) await storage.deleteModels();
    try {
      await storage.saveData(data);
      this.store.update({ hasDataCopy: true });
    } catch {
      this.store.warn('The browser has no room for a copy of your data, so a reload will ask for it again.');
    }
    await this.#updateVisit({});
    // A short run may be over, and its server gone, within seconds.
    await this.#offlineCopy;
  }

  /** Works out what the person should be told of an attempt that has stopped short of the run's end. */
  async #recover(attempt: Attempt, data: ChosenData, error: unknown): Promise<void> {
    const { signal } = attempt.stop;
    const { visit } = this.store.state;
    const message = getErrorMessage(error);
    this.#previews?.retryKey();
    const hasBegun = visit !== undefined && !visit.end;
    if (!hasBegun) {
      this.store.update({
        stage: { name: 'choose', problem: signal.aborted ? undefined : { message, dataName: data.name } },
      });
      this.#wakePoll.abort();
      return;
    }
    if (signal.aborted) {
      const end: VisitEnd = signal.reason;
      if (end.reason === 'finished') await this.#fetchFinalModel(visit);
      return this.#end(end);
    }
    const failure = explainFailure(message);
    const serverEnd = failure.reason === 'error' ? findEnd(await this.#ask(visit.job?.name)) : undefined;
    if (serverEnd?.reason === 'finished') await this.#fetchFinalModel(visit);
    await this.#end(serverEnd ?? failure);
  }

  async #fetchFinalModel({ invitation, group, job }: Visit): Promise<void> {
    try {
      await this.getModelClient().fetchModel(invitation, { group, runId: job?.runId });
    } catch {
      if (job?.trains)
        this.store.warn('The server gave no final model, so this is the last one that this device received.');
    }
    await this.#describeModel();
  }

  async #end(end: VisitEnd): Promise<void> {
    await storage.deleteData();
    await this.#updateVisit({ end });
    if (this.#attempt) await this.#release(this.#attempt);
    this.store.update({ stage: { name: 'ended' }, offer: undefined, hasDataCopy: false });
    this.#wakePoll.abort();
  }
}
