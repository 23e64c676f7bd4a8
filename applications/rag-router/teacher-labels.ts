import type { ChatModel } from '../../models/chat.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { LoadedRankerAssets } from '../../models/ranking/ranker.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { generateAnswer, isAbstention, scoreAnswer, selectPassages } from './answering.js';
import { buildRoutingMetadata, type RoutingMetadata, type RoutingQuery } from './metadata.js';
import {
  type AnswerRoute,
  buildRoutingPrompt,
  chooseIdealRoute,
  parseRationale,
  type Rationale,
  ROUTES,
  scriptedRationale,
} from './rationale.js';

export const TEACHER_SAMPLING = { maxTokens: 256, temperature: 0.7 };

/** An inquiry on which both routes have been tried. */
export interface MeasuredQuery extends RoutingQuery {
  readonly metadata: RoutingMetadata;
  readonly scores: Readonly<Record<AnswerRoute, number>>;
  readonly ideal: AnswerRoute;
  /** Whether the answer from retrieval said that it could not tell. */
  readonly abstained?: boolean;
}

/** By the record's own scores, or else by having the site's language model answer both ways. */
export async function measureRoutes(
  query: RoutingQuery,
  options: PreRouteOptions,
  { chat, text }: LoadedRankerAssets,
): Promise<MeasuredQuery> {
  const { search, question } = query;
  const metadata = buildRoutingMetadata(query, options);
  if (search.scores)
    return {
      ...query,
      metadata,
      scores: search.scores,
      ideal: chooseIdealRoute(search.scores),
      abstained: search.abstains,
    };
  const answers = [];
  for (const route of ROUTES)
    answers.push(await generateAnswer(chat as ChatModel, await selectPassages(route, query, options, text), question));
  const [rag, lc] = answers.map((answer) => scoreAnswer(answer, search.answer as string, question));
  return {
    ...query,
    metadata,
    scores: { rag, lc },
    ideal: chooseIdealRoute({ rag, lc }),
    abstained: isAbstention(answers[0]),
  };
}

/** Rejection sampling: the first of the teacher's rationales that is well formed and ends in the better route, if any does. */
export async function sampleRationale(
  { metadata, ideal }: Pick<MeasuredQuery, 'metadata' | 'ideal'>,
  options: PreRouteOptions,
  random: SeededRandom,
  chat?: ChatModel,
): Promise<Rationale | undefined> {
  for (let sample = 0; sample < options.samples; sample++) {
    const { verdicts, route } = chat
      ? parseRationale(
          await chat.reply(buildRoutingPrompt(metadata), { ...TEACHER_SAMPLING, seed: random.below(2 ** 31) }),
        )
      : scriptedRationale(metadata, ideal, options.teacherErrors, random);
    if (verdicts && route && (route === ideal || !options.rejection)) return { verdicts, route };
  }
}
