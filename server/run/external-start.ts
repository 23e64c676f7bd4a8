// An external model with no file of starting weights gets its tensors and their values from a site.
import { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import { tensors } from '../../federation/fields.js';
import { createExternalSchema, type ExternalSchema } from '../../models/external/model.js';
import type { TensorSpecs, Tensors } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { createSpoolingAccumulator } from '../rounds/accumulators.js';
import type { RoundAttempt } from '../rounds/round-attempt.js';
import { RoundScheduler } from './round-scheduler.js';
import type { Run } from './run.js';

/** It has a turn that none of round 1's own tasks can have. */
const STARTING_WEIGHTS_TASK = { task: 'starting-weights', round: 1, turn: 2 ** 32 - 1 } as const;

/** Asks the first site by name, so that the run does not depend on the order in which they came. */
async function askFirstSite(run: Run, { cohort: [site], dispatcher, waitRules }: RoundAttempt) {
  const { task, turn } = STARTING_WEIGHTS_TASK;
  const schema = createExternalSchema(run.roster.getSession(site)?.tensors as TensorSpecs);
  // A model that the job does not suit, such as one too large to send, is found before it is uploaded.
  run.inputs.buildMethod(schema);
  const reply = { weights: tensors(schema.tensors) };
  const pipeline = new ReplyPipeline(run.job, { name: task, release: 'each', request: {}, reply });
  const request = { task, turn, members: [site], quorum: 1, waitRule: waitRules.training, fields: {}, values: {} };
  const [{ id }] = await dispatcher.dispatch(request, createSpoolingAccumulator(pipeline));
  return { schema, weights: pipeline.receive(await run.spool.read(id)).values.weights };
}

/**
 * Takes the model from a site, and tells all the sites. The weights are stored, because a restart may go on from a secure sum of
 * changes to them, and a site that has started again would send others.
 */
export async function takeModelFromSite(run: Run): Promise<ExternalSchema> {
  const scheduler = new RoundScheduler(run, STARTING_WEIGHTS_TASK.round);
  const start = await scheduler.attemptUntilDone((attempt) => askFirstSite(run, attempt));
  const schema = { ...start.schema, startDigest: await run.folder.blobs.put(encodeTree(start.weights)) };
  run.setSchema(schema);
  return schema;
}

/** The starting weights that a site sent, if one did. */
export async function readSiteWeights({ schema, folder }: Run): Promise<Tensors | undefined> {
  const digest = schema && 'startDigest' in schema ? schema.startDigest : undefined;
  return digest === undefined ? undefined : (decodeTree(await folder.blobs.get(digest)) as Tensors);
}
