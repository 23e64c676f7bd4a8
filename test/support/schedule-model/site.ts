import { policySchema, SitePolicy } from '../../../client/policy/policy.js';
import { Participant } from '../../../client/runtime/participant.js';
import { openRunStore } from '../../../client/state/storage.js';
import { NO_KEYS_REASON } from '../../../federation/secure/messages.js';
import { PROTOCOL_VERSION } from '../../../federation/wire.js';
import { FederationHandlers } from '../../../server/rpc/federation-handlers.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { decodeTree } from '../../../shared/tensor/tree-codec.js';
import { createMemoryClientStorage } from '../../../simulations/memory-server.js';

/** A restore has asked for a second secure sum of a round that a site still remembers. It is right to refuse. */
export class SecondSumRefused extends Error {}

/**
 * A site that acts only when the schedule lets it. Its participant, stored state and ledger are the real ones. It stands
 * in for the connection code, which runs on real time, and calls the server's handlers directly.
 *
 * `away`: not connected. `live`: answers. `frozen`: connected, and silent. `hung`: sends heartbeats, and nothing else.
 */
export class ModelSite {
  mode = 'away';
  ledger = {};
  #storage = createMemoryClientStorage('site');
  #participant;
  #session;
  #policy = new SitePolicy(policySchema.parse({}), {
    read: async () => this.ledger,
    write: async (entries) => {
      this.ledger = entries;
    },
  });

  constructor(name, world) {
    this.name = name;
    this.world = world;
  }

  /** Whether it has heard where the run stands from the server that is running now. */
  get isUpToDate() {
    return this.#session?.hasSettlement === true;
  }

  setMode(mode) {
    this.mode = mode;
    if (mode === 'away') this.disconnect();
    if (mode === 'live' && !this.#session) this.#connect();
  }

  disconnect() {
    this.#session?.leave();
    this.#session = undefined;
  }

  sendHeartbeat() {
    const { id } = this.#session ?? {};
    if (id && ['live', 'hung'].includes(this.mode)) this.world.run.roster.heartbeat(id);
  }

  /** Handles the events that have come so far, and returns whether there were any. */
  async work() {
    if (this.mode !== 'live') return false;
    if (!this.#session) this.#connect();
    const session = this.#session;
    const events = session.inbox.splice(0);
    const withdrawn = events.map(({ withdrawal }) => withdrawal?.assignmentId);
    const { instance, run } = this.world;
    for (const { settlement, assignment } of events) {
      if (settlement) {
        await this.#policy.recordPosition(instance, run.record.id, { ...settlement, startIds: session.startIds });
        const { round, stateIds, openAssignmentIds } = settlement;
        await this.#participant.applySettlement(instance, round, stateIds[this.name], openAssignmentIds);
        session.hasSettlement = true;
      }
      if (assignment && !withdrawn.includes(assignment.id)) await this.#answer(assignment, session.handlers);
    }
    return events.length > 0;
  }

  #connect() {
    const { run, kind } = this.world;
    const runId = run.record.id;
    if (this.#participant?.runId !== runId)
      this.#participant = Object.assign(new Participant(this.name, kind.data, openRunStore(this.#storage, runId)), {
        runId,
      });
    const session = { inbox: [], handlers: new FederationHandlers(run, { owner: this.name }, {}) };
    const request = {
      protocolVersion: PROTOCOL_VERSION,
      runId,
      methodVersion: 1,
      clientIds: [this.name],
      report: null,
    };
    session.leave = session.handlers.join(
      { ...request, descriptionJson: run.schema ? '' : kind.descriptionJson },
      {
        send(event) {
          if (event.welcome) Object.assign(session, { id: event.welcome.sessionId, startIds: event.welcome.startIds });
          else session.inbox.push(event);
        },
        close: () => {
          if (this.#session === session) this.#session = undefined;
        },
      },
    );
    this.#session = session;
  }

  async #answer(assignment, handlers) {
    const { world } = this;
    const { instance, kind, run } = world;
    const participant = this.#participant;
    const { content } = assignment.request;
    const ids = { clientId: this.name, assignmentId: assignment.id, summands: [] };
    let answer = await participant.roundStore.readAnswer(assignment.id);
    try {
      answer ??= await (assignment.task === 'statistics'
        ? participant.answerStatistics(run.job, kind.statistics, assignment, content)
        : participant.runTask(instance, assignment, content, { engine: world.engine, warn() {} }));
    } catch (error) {
      if (world.wasRestored && error.message.includes('for no other set of clients')) throw new SecondSumRefused();
      // Only a restore can bring back a secure sum whose keys the site has deleted.
      if (!world.wasRestored || error.message !== NO_KEYS_REASON) throw error;
      await handlers.submit({ ...ids, failure: error.message });
      return;
    }
    if (assignment.stage === 'unmask') world.recordUnmasking(assignment, decodeTree(content).survivors);
    await this.#policy.recordReply(instance, run.record.id, assignment);
    const { reply: bytes, keptState } = answer;
    const submission = { ...ids, keptState, reply: { content: bytes, size: bytes.length, digest: sha256Sync(bytes) } };
    // Every reply is sent twice, as if its acknowledgement had been lost.
    for (const _ of [1, 2]) {
      const { verdict, reason } = await handlers.submit(submission);
      if (verdict === 'VERDICT_REFUSED') throw new Error(`A reply of ${this.name} was refused: ${reason}`);
    }
  }
}
