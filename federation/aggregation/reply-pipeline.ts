import { encodeTree } from '../../shared/tensor/tree-codec.js';
import type { TaskSpec } from '../contract.js';
import { type Fields, isSummable } from '../fields.js';
import { getClientLevelDp, type Job, resolveCohortRules } from '../job.js';
import { GaussianMechanism } from '../privacy/gaussian-mechanism.js';
import { FixedPointCodec } from '../secure/fixed-point.js';
import { checkReply, decodeReply, encodeReply, type Reply } from '../wire.js';
import { Compressor, type Residuals } from './compression.js';
import type { RobustRule } from './options.js';
import { SUM_RESOLUTION } from './reply-totals.js';

/** The most clients that one sum can have. A secret draw has no fixed size. */
export function cohortSizeBound(job: Job): number {
  const { count, perRound } = resolveCohortRules(job);
  return getClientLevelDp(job) ? Math.max(count, 2 * perRound + 64) : perRound;
}

/** Under differential privacy every weight is 1. */
export const getFixedPointLimits = ({ privacy: { secureAggregation, dp } }: Job) =>
  secureAggregation && { ...secureAggregation, ...(dp && { maxWeight: 1 }) };

/**
 * What happens to a task's replies between its handler and the method. The server and each client work this out from
 * the job, each for itself, so nothing that a server asks can make a client skip a step.
 */
export class ReplyPipeline {
  readonly release: NonNullable<TaskSpec['release']>;
  /** Differential privacy cannot cover the task, so no client is asked, and none would answer. */
  readonly withheld: boolean;
  /** Under DP-SGD there is none, since a reply has its noise when it leaves the handler. */
  readonly mechanism?: GaussianMechanism;
  readonly compressor?: Compressor;
  /** Set if replies only ever leave masked, as part of a secure sum. */
  readonly masking?: FixedPointCodec;
  /** Takes the place of the mean. */
  readonly rule?: RobustRule;
  /** The fields that are added up. */
  readonly fields: Fields;
  /** What a client answers the task with. Under masking that is nothing, and only says that its reply is ready. */
  readonly sent: Fields;

  constructor(
    job: Job,
    readonly task: TaskSpec,
  ) {
    const { privacy, aggregation, compression } = job;
    const summable = Object.values(task.reply).every(isSummable);
    this.release = task.release ?? (summable ? 'sum' : 'each');
    const summed = this.release === 'sum';
    const limits = getFixedPointLimits(job);
    const hasTensors = Object.values(task.reply).some(({ specs }) => specs);

    this.withheld = privacy.dp !== undefined && !summed;
    const clientLevelDp = getClientLevelDp(job);
    if (clientLevelDp && summed)
      this.mechanism = new GaussianMechanism(task.reply, clientLevelDp, limits?.resolution ?? SUM_RESOLUTION);
    this.fields = this.mechanism?.fields ?? task.reply;
    if (limits && !this.withheld && (summed || this.release === 'scores'))
      this.masking = new FixedPointCodec(this.fields, limits, cohortSizeBound(job));
    if (compression.name !== 'none' && hasTensors && (summed || this.release === 'buffer'))
      this.compressor = new Compressor(this.fields, compression);
    if (aggregation.name !== 'mean' && hasTensors && summed) this.rule = aggregation;
    this.sent = this.masking ? {} : (this.compressor?.fields ?? this.fields);
  }

  /**
   * On the client: checks, clips, and masks or compresses a reply. `clipNorm` is what the server asked for. The result's
   * `held` is the vector that the client keeps back for a secure sum.
   */
  send(reply: Reply, { clipNorm, residuals }: { clipNorm: number; residuals?: Residuals }) {
    const checkedReply = checkReply(this.task.reply, reply);
    const { values, weight } =
      this.mechanism?.clip(checkedReply, this.mechanism.resolveClipNorm(clipNorm)) ?? checkedReply;
    if (this.masking)
      return { bytes: encodeReply({}, { values: {}, weight: 1 }), held: this.masking.encode({ values, weight }) };
    if (!this.mechanism && !this.compressor) return { bytes: encodeTree(checkedReply) };
    const compressed = this.compressor?.compress(values, residuals);
    return {
      bytes: encodeReply(this.sent, { values: compressed?.values ?? values, weight }),
      residuals: compressed?.residuals,
    };
  }

  /** On the server: decodes, checks and decompresses a reply. */
  receive(bytes: Uint8Array): Reply {
    const { values, weight } = decodeReply(this.sent, bytes);
    return { values: this.compressor?.decompress(values) ?? values, weight };
  }
}
