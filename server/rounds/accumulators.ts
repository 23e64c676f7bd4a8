import { ExactReplySum, maxSumBytes } from '../../federation/aggregation/exact-sum.js';
import type { RobustRule } from '../../federation/aggregation/options.js';
import type { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import type { PartTotal } from '../../federation/aggregation/reply-totals.js';
import { computeRobustTotals } from '../../federation/aggregation/robust.js';
import type { RequestOptions } from '../../federation/contract.js';
import type { Fields, FieldValues } from '../../federation/fields.js';
import { maxEncodedBytes } from '../../federation/wire.js';
import type { ClientReports } from '../run/client-reports.js';

/** Whose reply was accepted, and to which assignment. Round journals store these property names. */
export interface AcceptedReply {
  readonly client: string;
  /** The assignment's id. */
  readonly id: string;
  /** Whether the client stored a new private state, which is named by that id. */
  readonly keptState: boolean;
}

/**
 * Combines the replies to one task as they arrive. `add` and `merge` take all of their bytes, or else throw a `payload`
 * error and take none, which refuses the reply.
 */
export interface Accumulator<Result> {
  readonly maxReplyBytes: number;
  /** The limit for a relay's sum, if there is a `merge`. */
  readonly maxMergeBytes?: number;
  /**
   * What outlasts `add`: nothing, so that the next reply may overwrite the bytes; views of the bytes; or the reply's
   * file in the spool.
   */
  readonly keeps: 'nothing' | 'views' | 'file';
  add(bytes: Uint8Array, client: string): void;
  /** Adds a relay's sum of several replies. Without it, relays forward each reply as it is. */
  merge?(bytes: Uint8Array, replyCount: number): void;
  /** Called once the task has closed, with the accepted replies in the order of its members. */
  result(accepted: readonly AcceptedReply[]): Result;
}

/** The weighted totals of a task's replies, before any noise. */
export interface ReplyTotals {
  readonly totals: readonly PartTotal[];
  readonly accepted: readonly AcceptedReply[];
  /** How many values were too large for a secure sum. */
  readonly clipped?: number;
  /** Releases the totals' memory. They cannot be read after this. */
  free?(): void;
}

/** The method's own test of a reply, which refuses it by throwing. */
export type ReplyCheck = RequestOptions['check'];

/** Adds replies exactly, in one reply's worth of memory. Under differential privacy it first clips each to `clipNorm`. */
export function createSumAccumulator(
  pipeline: ReplyPipeline,
  { check, clipNorm, reports }: { check?: ReplyCheck; clipNorm?: number; reports?: ClientReports } = {},
): Accumulator<ReplyTotals> {
  const { fields, mechanism } = pipeline;
  const sum = new ExactReplySum(fields);
  const accumulator: Accumulator<ReplyTotals> = {
    maxReplyBytes: maxEncodedBytes(pipeline.sent),
    keeps: check ? 'views' : 'nothing',
    add(bytes, client) {
      const received = pipeline.receive(bytes);
      const reply = reports?.limitWeight(pipeline.task, client, received) ?? received;
      // Privacy must not rest on the client's having clipped.
      const clippedReply = mechanism?.clip(reply, clipNorm as number) ?? reply;
      check?.(mechanism?.restore(reply.values) ?? reply.values, client);
      sum.add(clippedReply);
    },
    result: (accepted) => ({ accepted, totals: sum.totals, free: () => sum.free() }),
  };
  // A check and clipping must see each reply, so a relay may not add them up first.
  if (check || mechanism) return accumulator;
  return { ...accumulator, maxMergeBytes: maxSumBytes(fields), merge: (bytes, count) => sum.merge(bytes, count) };
}

/** Holds every reply in memory, since a median, a trimmed mean or Krum compares them all. */
export function createRobustAccumulator(
  pipeline: ReplyPipeline,
  rule: RobustRule,
  check?: ReplyCheck,
): Accumulator<ReplyTotals> {
  const replies = new Map<string, FieldValues<Fields>>();
  return {
    maxReplyBytes: maxEncodedBytes(pipeline.sent),
    keeps: 'views',
    add(bytes, client) {
      const { values } = pipeline.receive(bytes);
      check?.(values, client);
      replies.set(client, values);
    },
    result(accepted) {
      const orderedReplies = accepted.map(({ client }) => replies.get(client) as FieldValues<Fields>);
      return { accepted, totals: computeRobustTotals(rule, pipeline.fields, orderedReplies) };
    },
  };
}

/** Checks each reply and leaves it in the spool, from where the method reads them one at a time. */
export const createSpoolingAccumulator = (
  pipeline: ReplyPipeline,
  check?: ReplyCheck,
): Accumulator<readonly AcceptedReply[]> => ({
  maxReplyBytes: maxEncodedBytes(pipeline.sent),
  keeps: 'file',
  add(bytes, client) {
    const { values } = pipeline.receive(bytes);
    check?.(values, client);
  },
  result: (accepted) => accepted,
});
