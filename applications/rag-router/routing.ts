import * as z from 'zod';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import type { ChatModel } from '../../models/chat.js';
import { type PreRouteOptions, preRouteSchema } from '../../models/ranking/pre-route/options.js';
import { inputError } from '../../shared/errors.js';
import type { LocalModels } from '../local-models.js';
import { isAbstention } from './answer-scoring.js';
import { generateAnswer, selectPassages } from './answering.js';
import { forceRagIfTooLong, type RoutingDecision } from './decision.js';
import { buildRoutingMetadata } from './metadata.js';
import { parseRoutingQueries, type RoutingQuery } from './query.js';
import type { PreRouteModel } from './ranker.js';
import { buildRoutingPrompt, DECISION_LABEL, listRationaleSteps, parseRationale } from './rationale.js';

/** A decision, with the passages or the answer if `until` asks for them. */
export interface Routed extends RoutingDecision {
  readonly passages?: readonly string[];
  readonly answer?: string;
}

export const routingSchema = z.strictObject({
  /** The default is `trained` if there is a trained router, and otherwise `llm`. `self` is Self-Route. */
  router: z.enum(['trained', 'llm', 'rag', 'lc', 'self']).optional(),
  /** The last step to run. */
  until: z.enum(['decision', 'passages', 'answer']).default('decision'),
});

const MAX_RATIONALE_TOKENS = 160;

/**
 * Asks a language model for a rationale and a route. If the model exposes probabilities, the route is read from those,
 * so that a malformed reply still gives one.
 */
export async function askLlmRouter(
  chat: ChatModel,
  query: RoutingQuery,
  options: PreRouteOptions,
  maxTokens = MAX_RATIONALE_TOKENS,
): Promise<RoutingDecision> {
  const prompt = buildRoutingPrompt(buildRoutingMetadata(query, options), listRationaleSteps(options));
  const reply = await chat.reply(prompt, { maxTokens, temperature: 0, seed: 1 });
  const reason = reply.split(new RegExp(`\\W*${DECISION_LABEL}`, 'i'))[0].trim();
  const weights = await chat.weigh?.(prompt, `${reason}\n${DECISION_LABEL}`, [' RAG', ' LC']);
  if (weights) return { route: weights[1] > weights[0] ? 'lc' : 'rag', reason };
  const { route } = parseRationale(reply);
  return route ? { route, reason } : { route: 'rag', flag: 'malformed', reason: "The router's reply has no decision." };
}

/** Routes each question to its document among `context`, and runs only the route that is chosen. */
export async function routeQuestions(
  { engine, trained, chat }: LocalModels,
  questions: readonly RankingRecord[],
  context: readonly RankingRecord[],
  { router = trained ? 'trained' : 'llm', until }: z.output<typeof routingSchema>,
): Promise<Routed[]> {
  if (trained && trained.model.options.name !== 'pre-route')
    throw inputError(`Routing takes a model that "pre-route" trained, and this is "${trained.model.options.name}".`);
  if (router === 'trained' && !trained)
    throw inputError('There is no trained router. One comes from taking part in a "pre-route" job.');
  if (!chat && (until === 'answer' || router === 'llm' || router === 'self'))
    throw inputError(
      `${until === 'answer' ? 'An answer' : `The router "${router}"`} takes a language model, and none is named.`,
    );
  const unexpected = questions.find(({ kind }) => kind !== 'search');
  if (unexpected) throw inputError(`${unexpected.where}: it must have a "question".`);

  const queries = parseRoutingQueries(questions, context);
  const model = trained?.model as unknown as PreRouteModel | undefined;
  const options = (trained?.model.options as PreRouteOptions) ?? preRouteSchema.parse({ name: 'pre-route' });
  const studentDecisions =
    trained && router === 'trained'
      ? await (await engine()).scope(async (compute) => model?.decide(compute, trained.weights, queries))
      : undefined;

  async function runRoute(
    query: RoutingQuery,
    { route, reason, flag }: RoutingDecision,
    stopAt = until,
  ): Promise<Routed> {
    const decision = { route, reason, ...(flag && { flag }) };
    if (stopAt === 'decision') return decision;
    const passages = await selectPassages(route, query, options, model?.assets.text);
    if (stopAt === 'passages') return { ...decision, passages };
    return { ...decision, answer: await generateAnswer(chat as ChatModel, passages, query.question) };
  }

  /** Self-Route: answer from the retrieved chunks, and read the whole document only if the model abstains. */
  async function selfRoute(query: RoutingQuery): Promise<Routed> {
    const reason = 'The model could answer from the retrieved chunks.';
    const ragResult = await runRoute(query, { route: 'rag', reason }, 'answer');
    if (isAbstention(ragResult.answer as string, options))
      return runRoute(query, { route: 'lc', reason: 'The model could not answer from the retrieved chunks.' });
    return until === 'answer' ? ragResult : runRoute(query, ragResult);
  }

  async function routeOne(query: RoutingQuery, i: number): Promise<Routed> {
    const forced = router === 'rag' ? undefined : forceRagIfTooLong(query, options);
    if (forced) return runRoute(query, forced);
    if (router === 'trained') return runRoute(query, (studentDecisions as RoutingDecision[])[i]);
    if (router === 'llm') return runRoute(query, await askLlmRouter(chat as ChatModel, query, options));
    if (router === 'self') return selfRoute(query);
    return runRoute(query, { route: router, reason: 'This router always takes it.' });
  }

  const routed: Routed[] = [];
  for (const [i, query] of queries.entries()) routed.push(await routeOne(query, i));
  return routed;
}
