import { findObjective } from '../../datasets/objectives/index.js';
import { pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { ReplyPipeline } from '../aggregation/reply-pipeline.js';
import type { Field } from '../fields.js';
import { type Job, resolveCohortRules } from '../job.js';
import { chooseSecAggParameters } from '../secure/parameters.js';
import type { PrivacyAccountant } from './accountant.js';
import { computeDpSgdEpsilon, type DpSgdPlan, getDpSgdPlan } from './dp-sgd.js';

/** What becomes of one field of a reply. */
export interface FieldDisclosure {
  readonly task: string;
  readonly field: string;
  readonly kind: Field<unknown>['kind'];
  /** How many values it has, if it holds a number or tensors. */
  readonly values?: number;
  /** Its size as it is sent, without headers. */
  readonly bytes: number;
  /** The size depends on the data, and `bytes` is its limit. */
  readonly atMost: boolean;
  /** What the server gets to see: nothing, only a sum over clients, or this client's own. */
  readonly seen: 'nothing' | 'sum' | 'own';
  readonly noised: boolean;
  readonly compression?: string;
}

/** Text and records have no fixed number of values. */
function countValues({ kind, specs }: Field<unknown>): number | undefined {
  if (specs) return total(Object.values(specs).map(({ shape }) => countElements(shape)));
  return kind === 'number' ? 1 : undefined;
}

function describeField(
  { task, fields, withheld, masking, mechanism, compressor }: ReplyPipeline,
  field: string,
): FieldDisclosure {
  const { kind } = task.reply[field];
  const sentField = withheld ? undefined : fields[field];
  const identity = { task: task.name, field, kind };
  if (!sentField) return { ...identity, bytes: 0, atMost: false, seen: 'nothing', noised: false };
  const values = countValues(sentField);
  const compressedBytes = compressor?.compressedBytes(field);
  const plainBytesPerValue = kind === 'number' ? 8 : 4;
  const bytesPerValue = masking ? 4 * masking.words : plainBytesPerValue;
  return {
    ...identity,
    values,
    bytes: compressedBytes ?? (values === undefined ? sentField.maxBytes : bytesPerValue * values),
    atMost:
      values === undefined ||
      (compressedBytes !== undefined && compressor?.options.name === 'top-k') ||
      Boolean(sentField.partial && !masking),
    seen: masking ? 'sum' : 'own',
    noised: mechanism !== undefined,
    compression: compressedBytes === undefined ? undefined : compressor?.options.name,
  };
}

/** All that decides what leaves a client in a run. */
export interface RunProtections {
  readonly job: Job;
  /** By task. */
  readonly pipelines: ReadonlyMap<string, ReplyPipeline>;
  /** If the job has differential privacy for whole clients. */
  readonly accountant?: PrivacyAccountant;
  /** Whether the clients pool their labels and column statistics before round 1. */
  readonly sharesStatistics: boolean;
}

/** A pooled task is asked in place of its plain one, so the fields that they share are listed once. */
function listOwnFields({ task }: ReplyPipeline, pipelines: RunProtections['pipelines']): string[] {
  const plainFields = pipelines.get(task.plainTask ?? '')?.task.reply ?? {};
  return Object.keys(task.reply).filter((field) => !Object.hasOwn(plainFields, field));
}

/** What the sums of a pooled evaluation tell the server, if a client can be asked for them. */
function describeTestSums({ data }: Job, pipelines: RunProtections['pipelines']): string | undefined {
  const pooled = [...pipelines.values()].find(({ task, withheld }) => task.plainTask && !withheld);
  if (!pooled) return undefined;
  const own = findObjective(data)?.testSumsDisclosure;
  if (own) return pooled.masking ? `${own} The server sees only their sum over clients.` : own;
  const isRegression = !Object.hasOwn(pooled.fields, 'labelCounts');
  const general = isRegression ? 'sums of the errors' : 'counts of the labels and the predictions';
  const sensitive = isRegression ? 'sums of the labels' : "histograms of the model's scores";
  if (pooled.masking)
    return `Evaluation sends ${general} of the test rows, and ${sensitive}. The server sees only their sum over clients.`;
  const risk = isRegression ? 'their mean and spread' : "single rows' scores and labels";
  return `Evaluation sends ${general} of the test rows. From ${pluralize(data.minCount, 'test row')} on, it also sends ${sensitive}, which can show the server ${risk}.`;
}

function describeHeldOutSums(job: Job, pipelines: RunProtections['pipelines']): string | undefined {
  const testSums = describeTestSums(job, pipelines);
  if (!testSums || !job.data.validationFraction) return testSums;
  return `${testSums} It sends the same of the validation rows, which are held out of the training rows.`;
}

/** What the method says that its replies give away, if it says anything. Tasks may share their sentences. */
function describeReplies(pipelines: RunProtections['pipelines']): string | undefined {
  const sentences = [...pipelines.values()].flatMap(({ task, withheld }) => (withheld ? [] : (task.reveals ?? [])));
  return [...new Set(sentences)].join(' ') || undefined;
}

/** The keys of the plan are there if each site runs DP-SGD. */
type DpDisclosure = Partial<DpSgdPlan> & Pick<DpSgdPlan, 'delta' | 'noiseMultiplier'> & { readonly epsilon: number };

function describeDp(job: Job, accountant: PrivacyAccountant | undefined): DpDisclosure | undefined {
  const plan = getDpSgdPlan(job);
  if (plan) return { epsilon: computeDpSgdEpsilon(plan, job.rounds), ...plan };
  return (
    accountant && {
      epsilon: accountant.plannedEpsilon,
      delta: accountant.options.delta,
      noiseMultiplier: accountant.initialSpent().noiseMultiplier,
    }
  );
}

/** Every field that a client can send, and what protects it. The list comes from the pipelines that do the sending. */
export function explainPrivacy({ job, pipelines, accountant, sharesStatistics }: RunProtections) {
  const secure = job.privacy.secureAggregation;
  return {
    method: job.method.name,
    rounds: job.rounds,
    statistics: sharesStatistics,
    fields: [...pipelines.values()].flatMap((pipeline) =>
      listOwnFields(pipeline, pipelines)
        .map((field) => describeField(pipeline, field))
        .filter(({ values }) => values !== 0),
    ),
    reveals: describeReplies(pipelines),
    testSums: describeHeldOutSums(job, pipelines),
    secureAggregation: secure && chooseSecAggParameters(resolveCohortRules(job).perRound, secure),
    dp: describeDp(job, accountant),
  };
}

export type PrivacyExplanation = ReturnType<typeof explainPrivacy>;
