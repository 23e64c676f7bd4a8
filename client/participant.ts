import type { AnyRows, Dataset } from '../datasets/rows.js';
import type { Engine } from '../kernels/engine.js';
import type { Client, Domain } from '../methods/contract.js';
import { examplesOf, type Instance, modelOf } from '../methods/instance.js';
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
  #conformed: { instance: Instance; data: Client<unknown, Domain>['data'] } | undefined;

  constructor(
    readonly id: string,
    readonly dataset: Dataset<AnyRows>,
    shelf: Shelf,
    readonly group?: string,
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
    const { job, method } = instance;
    const { round, turn } = assignment;
    const task = method.tasks.find(({ name }) => name === assignment.task);
    if (!task) throw new CoveyError('payload', `the method has no task "${assignment.task}"`);
    const client = {
      id: this.id,
      round,
      group: this.group,
      model: modelOf(instance, this.group),
      data: this.dataFor(instance),
      warn,
      state: await this.ledger.state(assignment.stateId),
      random: new SeededRandom(job.seed, round, this.id, task.name, turn),
    };
    const values = decodeRequest(task.request, request);
    const outcome = await engine.scope((compute) => task.run(values, { ...client, compute }), signal);
    const reply = encodeReply(task.reply, { values: outcome.reply, weight: outcome.weight ?? 1 });
    await this.ledger.record(assignment.id, reply, outcome.state);
    return { reply, keptState: outcome.state !== undefined };
  }

  /** Throws if the data does not fit the run. */
  dataFor(instance: Instance): Client<unknown, Domain>['data'] {
    if (this.#conformed?.instance !== instance) {
      const { train, test } = this.dataset;
      const examples = (rows: AnyRows) => examplesOf(instance, rows, [modelOf(instance, this.group)]);
      this.#conformed = { instance, data: { train: examples(train), test: test && examples(test) } };
    }
    return this.#conformed.data;
  }
}
