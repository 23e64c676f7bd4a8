import * as z from 'zod';
import { anonymizerSettingsSchema } from '../../applications/anonymizer/create-anonymizer.js';
import { sharesDataStatistics } from '../../domains/index.js';
import type { Job } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { pickBy } from '../../shared/objects.js';
import { toggleable } from '../../shared/settings.js';

export const policySchema = z.strictObject({
  /** The methods that the site allows. By default, all that this client has. */
  methods: z.array(z.string()).optional(),
  /** Kinds of reply field that the site never sends. `statistics` is its summary of its data before round 1. */
  forbid: z.array(z.enum(['tensors', 'number', 'records', 'text', 'statistics'])).default([]),
  requireSecureAggregation: z.boolean().default(false),
  /** Puts all outgoing text through IntentAnony. `model` is the path of a trained one. */
  anonymize: toggleable(anonymizerSettingsSchema.extend({ model: z.string().min(1).optional() })),
  /** The site's total privacy budget over all jobs. If it is set, every job must use differential privacy. */
  budget: z
    .strictObject({ epsilon: z.number().positive(), delta: z.number().positive().lt(1).default(1e-4) })
    .optional(),
});

export type PolicyRules = z.output<typeof policySchema>;

export interface PrivacyCost {
  readonly epsilon: number;
  readonly delta: number;
}

/** The privacy that each run has cost this site, by run id. */
export interface PrivacySpendingStore {
  read(): Promise<Readonly<Record<string, PrivacyCost>>>;
  write(costs: Readonly<Record<string, PrivacyCost>>): Promise<void>;
}

/** A policy's refusal of a job. The reason reveals nothing about the site's data, so it is sent to the server. */
export class JobDeclinedError extends CoveyError {
  constructor(readonly reason: string) {
    super('input', `This site's policy does not allow the job: ${reason}.`);
  }
}

/** A fraction of the budget. It lets in a job that spends exactly what is left, despite rounding errors. */
const ROUNDING_TOLERANCE = 1e-9;

const roundForDisplay = (value: number) => Number(value.toPrecision(3));

const plannedPrivacyCost = ({ accountant }: MethodInstance): PrivacyCost | undefined =>
  accountant && { epsilon: accountant.plannedEpsilon, delta: accountant.options.delta };

/**
 * Enforces a site's rules. It inspects the job and the client's own copy of the method, and trusts no claim by the
 * server about either.
 */
export class Policy {
  constructor(
    private readonly rules: PolicyRules,
    private readonly spending: PrivacySpendingStore,
  ) {}

  /** Throws `JobDeclinedError` if the job's settings break a rule. Call it before any data is read. */
  checkJob(job: Job): void {
    const { methods, forbid, requireSecureAggregation, budget } = this.rules;
    if (methods && !methods.includes(job.method.name))
      throw new JobDeclinedError(`"${job.method.name}" is not among its methods`);
    if (requireSecureAggregation && !job.privacy.secureAggregation)
      throw new JobDeclinedError('it requires secure aggregation');
    if (budget && !job.privacy.dp) throw new JobDeclinedError('it requires differential privacy');
    if (forbid.includes('statistics') && sharesDataStatistics(job))
      throw new JobDeclinedError('it forbids statistics, which the job asks for before round 1');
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
    await this.#checkBudget(instance, runId);
  }

  async #checkBudget(instance: MethodInstance, runId: string): Promise<void> {
    const { budget } = this.rules;
    const cost = plannedPrivacyCost(instance);
    if (!budget || !cost) return;
    const otherRunCosts = Object.values(pickBy(await this.spending.read(), (_, run) => run !== runId));
    for (const parameter of ['epsilon', 'delta'] as const) {
      const remaining = budget[parameter] - total(otherRunCosts.map((runCost) => runCost[parameter]));
      if (cost[parameter] <= remaining + ROUNDING_TOLERANCE * budget[parameter]) continue;
      const needed = roundForDisplay(cost[parameter]);
      const left = roundForDisplay(Math.max(0, remaining));
      throw new JobDeclinedError(`the job can spend ${parameter} ${needed}, and its budget has ${left} left`);
    }
  }

  /**
   * Records the whole job's privacy cost before the site's first reply. Rounds that do not sample the site count too,
   * because the guarantee relies on that sampling.
   */
  async chargeBudget(instance: MethodInstance, runId: string): Promise<void> {
    const cost = plannedPrivacyCost(instance);
    if (!cost) return;
    const costs = await this.spending.read();
    if (cost.epsilon > (costs[runId]?.epsilon ?? 0)) await this.spending.write({ ...costs, [runId]: cost });
  }
}
