import type { AnyRows, Dataset } from '../datasets/rows.js';
import type { Engine } from '../kernels/engine.js';
import type { Client, Domain } from '../methods/contract.js';
import { examplesOf, type Instance, modelOf } from '../methods/instance.js';
import type { Assignment } from '../protos/messages.js';
import { inputError } from '../shared/errors.js';
import { type Fields, refuse, type Values } from '../shared/fields.js';
import { SeededRandom } from '../shared/random.js';
import { decodeRequest } from '../shared/wire.js';
import { Ledger, type Shelf } from './ledger.js';
import { answerStage } from './secure-stages.js';

/** One client in one run: its data, its memory, and the running of a task's handler. */
export class Participant {
  readonly ledger: Ledger;
  /** The private state that the last committed round left it with. */
  stateId = '';
  #conformed: { instance: Instance; data: Client<unknown, Domain>['data'] } | undefined;

  constructor(
    readonly id: string,
    readonly dataset: Dataset<AnyRows>,
    shelf: Shelf,
    readonly group?: string,
    /** Makes a simulated client faulty. */
    private readonly tamper?: (reply: Values<Fields>) => Values<Fields>,
  ) {
    this.ledger = new Ledger(shelf);
  }

  async perform(
    instance: Instance,
    engine: Engine,
    assignment: Assignment,
    request: Uint8Array,
    { signal, warn }: { signal: AbortSignal; warn(message: string): void },
  ) {
    const { job, method, routes } = instance;
    const { round, turn, stateId } = assignment;
    const [task, route] = [method.tasks.find(({ name }) => name === assignment.task), routes.get(assignment.task)];
    if (!task || !route) throw refuse(`the method has no task "${assignment.task}"`);
    if (route.withheld) throw refuse(`"${task.name}" is withheld under differential privacy`);
    if (round > job.rounds) throw refuse(`the job has no round ${round}`);
    if (assignment.stage) {
      const [{ masking }, threats] = [route, job.privacy.secureAggregation];
      if (!masking || !threats) throw refuse(`"${task.name}" has no secure sum`);
      return { reply: await answerStage(this.ledger, { masking, threats }, assignment, request), keptState: false };
    }

    const [state, residuals] = [await this.ledger.state(stateId), await this.ledger.residuals(stateId)];
    const client = {
      id: this.id,
      round,
      group: this.group,
      model: modelOf(instance, this.group),
      data: this.#dataFor(instance),
      warn,
      state,
      random: new SeededRandom(job.seed, round, this.id, task.name, turn),
    };
    const values = decodeRequest(task.request, request);
    const outcome = await engine.scope((compute) => task.run(values, { ...client, compute }), signal);
    const {
      bytes: reply,
      held,
      residuals: left,
    } = route.send(
      { values: this.tamper?.(outcome.reply) ?? outcome.reply, weight: outcome.weight ?? 1 },
      { clipNorm: assignment.clipNorm, residuals: residuals?.[task.name] },
    );
    // One id names all that a client keeps, so when either part changes, the other is carried along.
    const keptState = outcome.state !== undefined || left !== undefined;
    const kept = {
      state: outcome.state === undefined ? state : outcome.state,
      residuals: left ? { ...residuals, [task.name]: left } : residuals,
    };
    await this.ledger.record(assignment.id, reply, { kept: keptState ? kept : undefined, held });
    return { reply, keptState };
  }

  /** Throws if the data does not fit the run. */
  check(instance: Instance): void {
    const [{ train }, { secureAggregation, dp }] = [this.#dataFor(instance), instance.job.privacy];
    if (secureAggregation && !dp && train.size > secureAggregation.maxWeight)
      throw inputError(
        `${this.id} has ${train.size} rows, and privacy.secureAggregation.maxWeight allows ${secureAggregation.maxWeight}.`,
      );
  }

  #dataFor(instance: Instance): Client<unknown, Domain>['data'] {
    if (this.#conformed?.instance !== instance) {
      const { train, test } = this.dataset;
      const examples = (rows: AnyRows) => examplesOf(instance, rows, [modelOf(instance, this.group)]);
      this.#conformed = { instance, data: { train: examples(train), test: test && examples(test) } };
    }
    return this.#conformed.data;
  }
}
