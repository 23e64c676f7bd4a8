import * as z from 'zod';
import { anonymizerSettingsSchema } from '../../applications/anonymizer/create-anonymizer.js';
import { findAbsentNames, listRequiredColumns } from '../../datasets/layouts.js';
import { nameSchema } from '../../datasets/read-options.js';
import type { AnyRows } from '../../datasets/rows.js';
import { nameColumns } from '../../datasets/tables/contract-check.js';
import { getJobAdapter, sharesDataStatistics } from '../../domains/index.js';
import type { Task } from '../../federation/contract.js';
import { refuse } from '../../federation/fields.js';
import { getReadOptions, type Job, type SiteJob } from '../../federation/job.js';
import { computeDpSgdEpsilon, type DpSgdPlan, getDpSgdPlan } from '../../federation/privacy/dp-sgd.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { Assignment } from '../../protos/messages.js';
import { Mutex } from '../../shared/async/mutex.js';
import { CoveyError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { pickBy } from '../../shared/objects.js';
import { toggleable } from '../../shared/settings.js';
import {
  type LedgerEntry,
  type PrivacyCost,
  type PrivateInstance,
  type RunPosition,
  recordPosition,
  recordReply,
  recordTraining,
} from './privacy-ledger.js';

export const policySchema = z.strictObject({
  /** The methods that the site allows. By default, all that this client has. */
  methods: z.array(z.string()).optional(),
  /** Kinds of reply field that the site never sends. `statistics` is its summary of its data before round 1. */
  forbid: z.array(z.enum(['tensors', 'number', 'records', 'text', 'statistics'])).default([]),
  /** The only columns that a job may use, as features or as its label. By default, any. */
  columns: z.array(nameSchema).optional(),
  requireSecureAggregation: z.boolean().default(false),
  /** Puts all outgoing text through IntentAnony. `model` is the path of a trained one, and `entities` names a token classifier. */
  anonymize: toggleable(
    anonymizerSettingsSchema.extend({ model: z.string().min(1).optional(), entities: z.string().min(1).optional() }),
  ),
  /** The site's total privacy budget over all jobs. If it is set, every job must use differential privacy. */
  budget: z
    .strictObject({
      epsilon: z.number().positive(),
      delta: z.number().positive().lt(1).default(1e-4),
      /** What every job's epsilon must protect. By default the whole client. */
      unit: z.enum(['client', 'record', 'entity']).optional(),
      /** The column that jobs must take for the entity. Otherwise a server could name one that differs in every row. */
      entity: nameSchema.optional(),
    })
    .refine(
      ({ unit, entity }) => (unit === 'entity') === (entity !== undefined),
      'the unit "entity" and the key entity, which names its column, go together.',
    )
    .optional(),
});

export type PolicyRules = z.output<typeof policySchema>;

/** The privacy that each run has cost this site, by run id. */
export interface PrivacySpendingStore {
  read(): Promise<Readonly<Record<string, LedgerEntry>>>;
  write(entries: Readonly<Record<string, LedgerEntry>>): Promise<void>;
}

/** A policy's refusal of a job. The reason reveals nothing about the site's data, so it is sent to the server. */
export class JobDeclinedError extends CoveyError {
  constructor(readonly reason: string) {
    super('input', `This site's policy does not allow the job: ${reason}.`);
  }
}

/** A fraction of the budget. It lets in a job that spends exactly what is left, despite rounding errors. */
const ROUNDING_TOLERANCE = 1e-6;

const ONLY_TABLES = 'it allows only some columns of a table, and the job does not train on a table';

const roundForDisplay = (value: number) => Number(value.toPrecision(3));

const isPrivate = (instance: MethodInstance): instance is PrivateInstance => instance.accountant !== undefined;

/** A server can offer another job under the same run id, and the costs of different units do not compose. */
const toLedgerKey = (runId: string, { unit }: DpSgdPlan) => `${runId} ${unit}`;

/**
 * Enforces a site's rules. It inspects the job and the client's own copy of the method, and trusts no claim by the
 * server about either.
 */
export class SitePolicy {
  readonly #ledgerMutex = new Mutex();

  constructor(
    private readonly rules: PolicyRules,
    private readonly spending: PrivacySpendingStore,
  ) {}

  /** Throws `JobDeclinedError` if the job's settings break a rule. Call it before any data is read. */
  checkJob(job: Job): void {
    const { methods, forbid, requireSecureAggregation } = this.rules;
    if (methods && !methods.includes(job.method.name))
      throw new JobDeclinedError(`"${job.method.name}" is not among its methods`);
    if (requireSecureAggregation && !job.privacy.secureAggregation)
      throw new JobDeclinedError('it requires secure aggregation');
    this.#checkPrivacyUnit(job);
    if (forbid.includes('statistics') && sharesDataStatistics(job))
      throw new JobDeclinedError('it forbids statistics, which the job asks for before round 1');
    this.checkColumns(job);
  }

  /** The job to read the site's data by. Under it, no column is read that the policy does not allow. */
  restrictColumns(job: Job): SiteJob {
    return { ...job, data: { ...job.data, allowedColumns: this.rules.columns } };
  }

  /** Throws `JobDeclinedError` if the data was read in a way that the rule on columns does not cover. */
  checkRows({ kind }: AnyRows): void {
    if (this.rules.columns && kind !== 'table') throw new JobDeclinedError(ONLY_TABLES);
  }

  /** The part of `checkJob` that is about the rule on columns. */
  checkColumns(job: Job): void {
    const { columns } = this.rules;
    if (!columns) return;
    if (!getJobAdapter(job).computeStatistics) throw new JobDeclinedError(ONLY_TABLES);
    const { features, types, label = features && 'label' } = getReadOptions(job);
    const needed = [...(features ? listRequiredColumns(features) : Object.keys(types)), ...(label ? [label] : [])];
    const forbidden = findAbsentNames(needed, columns);
    if (forbidden.length > 0) throw new JobDeclinedError(`it does not allow ${nameColumns(forbidden)}`);
  }

  /** Throws `JobDeclinedError` if the method's replies or privacy cost break a rule. Call it before any task runs. */
  async checkInstance(instance: MethodInstance, runId: string): Promise<void> {
    const { forbid, requireSecureAggregation } = this.rules;
    for (const { task, fields, masking, withheld } of instance.pipelines.values()) {
      if (withheld) continue;
      const [name, field] = Object.entries(fields).find(([, { kind }]) => forbid.includes(kind)) ?? [];
      if (field) throw new JobDeclinedError(`it forbids ${field.kind}, which "${task.name}" sends as "${name}"`);
      if (requireSecureAggregation && !masking)
        throw new JobDeclinedError(`it requires secure aggregation, which does not cover "${task.name}"`);
    }
    const plan = getDpSgdPlan(instance.job);
    if (plan) {
      const cost = { epsilon: computeDpSgdEpsilon(plan, instance.job.rounds), delta: plan.delta };
      this.#checkBudget(await this.spending.read(), toLedgerKey(runId, plan), cost, 'the job can spend');
    }
    if (!isPrivate(instance)) return;
    const { plannedEpsilon: epsilon, options } = instance.accountant;
    this.#checkBudget(await this.spending.read(), runId, { epsilon, delta: options.delta }, 'the job can spend');
  }

  /**
   * The same method, with each run of DP-SGD written to the ledger before its reply or state is stored. So a stored reply
   * is sent again for free, and any other repeat is charged. A task fails if it would take the run past the job's epsilon.
   */
  withLedger(instance: MethodInstance, runId: string): MethodInstance {
    const plan = getDpSgdPlan(instance.job);
    if (!plan) return instance;
    const limit = instance.job.privacy.dp?.epsilon ?? computeDpSgdEpsilon(plan, instance.job.rounds);
    const charge = (stored: LedgerEntry | undefined) => {
      const entry = recordTraining(stored, plan);
      if (entry.epsilon <= limit * (1 + ROUNDING_TOLERANCE)) return entry;
      throw refuse(`training once more would take this site past the job's epsilon of ${roundForDisplay(limit)}`);
    };
    const withCharge = (task: Task): Task => ({
      ...task,
      run: async (request, client) => {
        const result = await task.run(request, client);
        await this.#updateLedger(toLedgerKey(runId, plan), charge);
        return result;
      },
    });
    return { ...instance, tasks: instance.tasks.map(withCharge) };
  }

  /** Call with every settlement. Throws `JobDeclinedError` if a restore has taken the run past the budget. */
  async recordPosition(instance: MethodInstance, runId: string, position: RunPosition): Promise<void> {
    if (isPrivate(instance)) await this.#updateLedger(runId, (entry) => recordPosition(entry, instance, position));
  }

  /** Call before every reply is sent. Throws `JobDeclinedError` if the reply would pass the budget. */
  async recordReply(instance: MethodInstance, runId: string, assignment: Assignment): Promise<void> {
    if (!isPrivate(instance)) return;
    await this.#updateLedger(runId, (entry) => {
      // A server sends a settlement before any assignment, but the ledger must not rest on that.
      const opened = entry ?? recordPosition(undefined, instance, { round: 0, startIds: [] });
      return recordReply(opened, instance, assignment);
    });
  }

  #checkPrivacyUnit({ privacy: { dp }, data }: Job): void {
    const { budget } = this.rules;
    if (!budget) return;
    const { unit = 'client', entity } = budget;
    if (!dp) throw new JobDeclinedError('it requires differential privacy');
    if (unit !== (dp.unit ?? 'client'))
      throw new JobDeclinedError(
        `its budget is for the unit "${unit}", and privacy.dp.unit is "${dp.unit ?? 'client'}"`,
      );
    if (entity && findAbsentNames([entity], [data.entity ?? '']).length > 0)
      throw new JobDeclinedError(`its budget is for each "${entity}", and data.entity is "${data.entity}"`);
  }

  #updateLedger(runId: string, update: (entry: LedgerEntry | undefined) => LedgerEntry): Promise<void> {
    return this.#ledgerMutex.runExclusive(async () => {
      const entries = await this.spending.read();
      const entry = update(entries[runId]);
      if (JSON.stringify(entry) === JSON.stringify(entries[runId])) return;
      this.#checkBudget(entries, runId, entry, 'with the rounds that were repeated, the run would spend');
      await this.spending.write({ ...entries, [runId]: entry });
    });
  }

  #checkBudget(
    entries: Readonly<Record<string, PrivacyCost>>,
    runId: string,
    cost: PrivacyCost,
    subject: string,
  ): void {
    const { budget } = this.rules;
    if (!budget) return;
    const otherRunCosts = Object.values(pickBy(entries, (_, run) => run !== runId));
    for (const parameter of ['epsilon', 'delta'] as const) {
      const remaining = budget[parameter] - total(otherRunCosts.map((runCost) => runCost[parameter]));
      if (cost[parameter] <= remaining + ROUNDING_TOLERANCE * budget[parameter]) continue;
      const needed = roundForDisplay(cost[parameter]);
      const left = roundForDisplay(Math.max(0, remaining));
      throw new JobDeclinedError(`${subject} ${parameter} ${needed}, and its budget has ${left} left for it`);
    }
  }
}
