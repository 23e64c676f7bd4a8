import * as z from 'zod';
import { switched } from '../methods/aggregation/options.js';
import type { Instance } from '../methods/instance.js';
import { termsSchema } from '../methods/intent-anony/open.js';
import { describesData, type Job } from '../methods/job.js';
import { CoveyError } from '../shared/errors.js';
import { pickBy, total } from '../shared/records.js';

export const policySchema = z.strictObject({
  /** By default, any that this client has. */
  methods: z.array(z.string()).optional(),
  /** Kinds of field. `statistics` is what a site says of its data before round 1. */
  forbid: z.array(z.enum(['tensors', 'number', 'records', 'text', 'statistics'])).default([]),
  requireSecureAggregation: z.boolean().default(false),
  /** Puts all outgoing text through IntentAnony. `model` is the path of a trained one. */
  anonymize: switched(termsSchema.extend({ model: z.string().min(1).optional() })),
  /** For all jobs together. With it, a job must have differential privacy. */
  budget: z
    .strictObject({ epsilon: z.number().positive(), delta: z.number().positive().lt(1).default(1e-4) })
    .optional(),
});

export type Rules = z.output<typeof policySchema>;

export interface Cost {
  readonly epsilon: number;
  readonly delta: number;
}

/** What each run has cost this site, by the run's id. */
export interface Spending {
  read(): Promise<Readonly<Record<string, Cost>>>;
  write(costs: Readonly<Record<string, Cost>>): Promise<void>;
}

/** Its reason says nothing of the site's data, so the server may be told. */
export class Declined extends CoveyError {
  constructor(readonly reason: string) {
    super('input', `This site's policy does not allow the job: ${reason}.`);
  }
}

const costOf = ({ budget }: Instance): Cost | undefined =>
  budget && { epsilon: budget.planned, delta: budget.options.delta };

/**
 * What a site will take part in. It goes by the job and the method's own code, and by nothing that the server says
 * about them.
 */
export class Policy {
  constructor(
    private readonly rules: Rules,
    private readonly spending: Spending,
  ) {}

  /** Before any data is read. */
  checkJob(job: Job): void {
    const { methods, forbid, requireSecureAggregation, budget } = this.rules;
    if (methods && !methods.includes(job.method.name))
      throw new Declined(`"${job.method.name}" is not among its methods`);
    if (requireSecureAggregation && !job.privacy.secureAggregation)
      throw new Declined('it requires secure aggregation');
    if (budget && !job.privacy.dp) throw new Declined('it requires differential privacy');
    if (forbid.includes('statistics') && describesData(job))
      throw new Declined('it forbids statistics, which the job asks for before round 1');
  }

  /** Before any task is run. */
  async checkInstance(instance: Instance, runId: string): Promise<void> {
    const { forbid, requireSecureAggregation, budget } = this.rules;
    for (const { task, fields, masking, withheld } of instance.routes.values()) {
      if (withheld) continue;
      const [name, field] = Object.entries(fields).find(([, { kind }]) => forbid.includes(kind)) ?? [];
      if (field) throw new Declined(`it forbids ${field.kind}, which "${task.name}" sends as "${name}"`);
      if (requireSecureAggregation && !masking)
        throw new Declined(`it requires secure aggregation, which does not cover "${task.name}"`);
    }
    const cost = costOf(instance);
    if (!budget || !cost) return;
    const others = Object.values(pickBy(await this.spending.read(), (_, run) => run !== runId));
    for (const part of ['epsilon', 'delta'] as const) {
      const left = budget[part] - total(others.map((each) => each[part]));
      if (cost[part] > left + budget[part] * 1e-9)
        throw new Declined(
          `the job can spend ${part} ${Number(cost[part].toPrecision(3))}, and its budget has ${Number(Math.max(0, left).toPrecision(3))} left`,
        );
    }
  }

  /**
   * Charges the whole job, before the site's first reply to it. The rounds that leave a client out are part of what
   * protects it.
   */
  async charge(instance: Instance, runId: string): Promise<void> {
    const cost = costOf(instance);
    if (!cost) return;
    const costs = await this.spending.read();
    if (cost.epsilon > (costs[runId]?.epsilon ?? 0)) await this.spending.write({ ...costs, [runId]: cost });
  }
}
