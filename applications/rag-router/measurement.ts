import type { ChatModel } from '../../models/chat.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { LoadedRankerAssets } from '../../models/ranking/ranker.js';
import { isAbstention, scoreAnswer } from './answer-scoring.js';
import { generateAnswer, selectPassages } from './answering.js';
import { type AnswerRoute, chooseIdealRoute, ROUTES } from './decision.js';
import { buildRoutingMetadata, type RoutingMetadata } from './metadata.js';
import type { RoutingQuery } from './query.js';

type SiteModels = Pick<LoadedRankerAssets, 'chat' | 'text'>;

/** A query on which both routes have been scored. */
export interface MeasuredQuery extends RoutingQuery {
  readonly metadata: RoutingMetadata;
  readonly scores: Readonly<Record<AnswerRoute, number>>;
  readonly ideal: AnswerRoute;
  /** Whether the answer from retrieval said that it could not tell. */
  readonly abstained?: boolean;
}

/** Has the site's language model answer by both routes, and scores the answers against the record's `answer`. */
async function answerBothWays(query: RoutingQuery, options: PreRouteOptions, { chat, text }: SiteModels) {
  const { search, question } = query;
  const answers = [];
  for (const route of ROUTES) {
    const passages = await selectPassages(route, query, options, text);
    answers.push(await generateAnswer(chat as ChatModel, passages, question));
  }
  const [rag, lc] = answers.map((answer) => scoreAnswer(answer, search.answer as string, question, options));
  return { scores: { rag, lc }, abstained: isAbstention(answers[0], options) };
}

/** Finds a query's ideal route, from the record's own `scores` if it has them. */
export async function measureRoutes(
  query: RoutingQuery,
  options: PreRouteOptions,
  assets: SiteModels,
): Promise<MeasuredQuery> {
  const { search } = query;
  const { scores, abstained } = search.scores
    ? { scores: search.scores, abstained: search.abstains }
    : await answerBothWays(query, options, assets);
  return {
    ...query,
    metadata: buildRoutingMetadata(query, options),
    scores,
    ideal: chooseIdealRoute(scores),
    abstained,
  };
}
