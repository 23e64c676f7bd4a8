import type { Dataset } from '../datasets/rows.js';
import { conform, type DataSchema } from '../datasets/schema.js';
import type { Engine } from '../kernels/engine.js';
import type { Client } from '../methods/contract.js';
import type { Instance } from '../methods/registry.js';
import type { Assignment } from '../protos/messages.js';
import { CoveyError } from '../shared/errors.js';
import { SeededRandom } from '../shared/random.js';
import { decodeRequest, encodeReply } from '../shared/wire.js';
import { Ledger, type Shelf } from './ledger.js';

/** One client in one run: its data, its memory, and the running of a task's handler. */
export class Participant {
  readonly ledger: Ledger;
  /** The private state that the last committed round left it with. */
  stateId = '';
  #conformed: { schema: DataSchema; data: Client<unknown>['data'] } | undefined;

  constructor(
    readonly id: string,
    readonly dataset: Dataset,
    shelf: Shelf,
    readonly group?: string,
  ) {
    this.ledger = new Ledger(shelf);
  }

  async perform(
    { job, method, schema, model, groups }: Instance,
    engine: Engine,
    assignment: Assignment,
    request: Uint8Array,
    signal: AbortSignal,
  ) {
    const { round, turn } = assignment;
    const task = method.tasks.find(({ name }) => name === assignment.task);
    if (!task) throw new CoveyError('payload', `the method has no task "${assignment.task}"`);
    const client = {
      id: this.id,
      round,
      model: groups.get(this.group ?? '') ?? model,
      data: this.#dataFor(schema),
      state: await this.ledger.state(assignment.stateId),
      random: new SeededRandom(job.seed, round, this.id, task.name, turn),
    };
    const values = decodeRequest(task.request, request);
    const outcome = await engine.scope((compute) => task.run(values, { ...client, compute }), signal);
    const reply = encodeReply(task.reply, { values: outcome.reply, weight: outcome.weight ?? 1 });
    await this.ledger.record(assignment.id, reply, outcome.state);
    return { reply, keptState: outcome.state !== undefined };
  }

  #dataFor(schema: DataSchema) {
    if (this.#conformed?.schema !== schema) {
      const { train, test } = this.dataset;
      this.#conformed = { schema, data: { train: conform(train, schema), test: test && conform(test, schema) } };
    }
    return this.#conformed.data;
  }
}
