import * as z from 'zod';
import { anonymizerSettingsSchema } from '../../applications/anonymizer/create.js';
import { type Job, sharesDataStatistics } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { pickBy } from '../../shared/objects.js';
import { toggleable } from '../../shared/settings.js';

export const policySchema = z.strictObject({
  /** By default, any that this client has. */
  methods: z.array(z.string()).optional(),
  /** Kinds of field. `statistics` is what a site says of its data before round 1. */
  forbid: z.array(z.enum(['tensors', 'number', 'records', 'text', 'statistics'])).default([]),
  requireSecureAggregation: z.boolean().default(false),
  /** Puts all outgoing text through IntentAnony. `model` is the path of a trained one. */
  anonymize: toggleable(anonymizerSettingsSchema.extend({ model: z.string().min(1).optional() })),
  /** For all jobs together. With it, a job must have differential privacy. */
  budget: z
    .strictObject({ epsilon: z.number().positive(), delta: z.number().positive().lt(1).default(1e-4) })
    .optional(),
});

export type PolicyRules = z.output<typeof policySchema>;

export interface PrivacyCost {
  readonly epsilon: number;
  readonly delta: number;
}

/** What each run has cost this site, by the run's id. */
export interface PrivacySpendingStore {
  read(): Promise<Readonly<Record<string, PrivacyCost>>>;
  write(costs: Readonly<Record<string, PrivacyCost>>): Promise<void>;
}

/** Its reason says nothing of the site's data, so the server may be told. */
export class JobDeclinedError extends CoveyError {
  constructor(readonly reason: string) {
    super('input', `This site's policy does not allow the job: ${reason}.`);
  }
}

const plannedPrivacyCost = ({ accountant }: MethodInstance): PrivacyCost | undefined =>
  accountant && { epsilon: accountant.plannedEpsilon, delta: accountant.options.delta };

/**
 * What a site will take part in. It goes by the job and the method's own code, and by nothing that the server says
 * about them.
 */
export class Policy {
  constructor(
    private readonly rules: PolicyRules,
    private readonly spending: PrivacySpendingStore,
  ) {}

  /** Before any data is read. */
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

  /** Before any task is run. */
  async checkInstance(instance: MethodInstance, runId: string): Promise<void> {
    const { forbid, requireSecureAggregation, budget } = this.rules;
    for (const { task, fields, masking, withheld } of instance.pipelines.values()) {
      if (withheld) continue;
      const [name, field] = Object.entries(fields).find(([, { kind }]) => forbid.includes(kind)) ?? [];
      if (field) throw new JobDeclinedError(`it forbids ${field.kind}, which "${task.name}" sends as "${name}"`);
      if (requireSecureAggregation && !masking)
        throw new JobDeclinedError(`it requires secure aggregation, which does not cover "${task.name}"`);
    }
    const cost = plannedPrivacyCost(instance);
    if (!budget || !cost) return;
    const otherRunCosts = Object.values(pickBy(await this.spending.read(), (_, run) => run !== runId));
    for (const parameter of ['epsilon', 'delta'] as const) {
      const remaining = budget[parameter] - total(otherRunCosts.map((runCost) => runCost[parameter]));
      if (cost[parameter] > remaining + budget[parameter] * 1e-9)
        throw new JobDeclinedError(
          `the job can spend ${parameter} ${Number(cost[parameter].toPrecision(3))}, and its budget has ${Number(Math.max(0, remaining).toPrecision(3))} left`,
        );
    }
  }

  /**
   * Charges the whole job, before the site's first reply to it. The rounds that leave a client out are part of what
   * protects it.
   */
  async chargeBudget(instance: MethodInstance, runId: string): Promise<void> {
    const cost = plannedPrivacyCost(instance);
    if (!cost) return;
    const costs = await this.spending.read();
    if (cost.epsilon > (costs[runId]?.epsilon ?? 0)) await this.spending.write({ ...costs, [runId]: cost });
  }
}
