import type { Field } from '../../shared/fields.js';
import { total } from '../../shared/records.js';
import { planFor } from '../../shared/secure/plan.js';
import { countOf } from '../../shared/tensor.js';
import type { Instance } from '../instance.js';
import { cohortRules, describesData } from '../job.js';
import type { Route } from './route.js';

/** What becomes of one field of a reply. */
export interface Disclosure {
  readonly task: string;
  readonly field: string;
  readonly kind: Field<unknown>['kind'];
  /** Of numbers and tensors. */
  readonly values?: number;
  /** As it is sent, less headers. */
  readonly bytes: number;
  /** The size depends on the data, and `bytes` is its limit. */
  readonly atMost: boolean;
  /** What the server gets to see: nothing, only a sum over clients, or this client's own. */
  readonly seen: 'nothing' | 'sum' | 'own';
  readonly noised: boolean;
  readonly compression?: string;
}

function disclosure({ task, fields, withheld, masking, mechanism, compressor }: Route, field: string): Disclosure {
  const { kind } = task.reply[field];
  const sent = withheld ? undefined : fields[field];
  const about = { task: task.name, field, kind };
  if (!sent) return { ...about, bytes: 0, atMost: false, seen: 'nothing', noised: false };
  const values = sent.specs
    ? total(Object.values(sent.specs).map(({ shape }) => countOf(shape)))
    : kind === 'number'
      ? 1
      : undefined;
  const compressed = compressor?.bytesOf(field);
  const width = masking ? 4 * masking.words : kind === 'number' ? 8 : 4;
  return {
    ...about,
    values,
    bytes: compressed ?? (values === undefined ? sent.maxBytes : width * values),
    atMost:
      values === undefined ||
      (compressed !== undefined && compressor?.options.name === 'top-k') ||
      Boolean(sent.partial && !masking),
    seen: masking ? 'sum' : 'own',
    noised: mechanism !== undefined,
    compression: compressed === undefined ? undefined : compressor?.options.name,
  };
}

/** Every field that a client can send, from the same routes that it sends by, and what protects them. */
export function explain({ job, routes, budget }: Instance) {
  const secure = job.privacy.secureAggregation;
  return {
    method: job.method.name,
    rounds: job.rounds,
    statistics: describesData(job),
    fields: [...routes.values()].flatMap((route) =>
      Object.keys(route.task.reply)
        .map((field) => disclosure(route, field))
        .filter(({ values }) => values !== 0),
    ),
    secureAggregation: secure && planFor(cohortRules(job).perRound, secure),
    dp: budget && {
      epsilon: budget.planned,
      delta: budget.options.delta,
      noiseMultiplier: budget.open().noiseMultiplier,
    },
  };
}

export type Explanation = ReturnType<typeof explain>;
