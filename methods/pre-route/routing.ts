import * as z from 'zod';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import type { ChatModel } from '../../models/chat.js';
import { inputError } from '../../shared/errors.js';
import type { Means } from '../ranking/ranker.js';
import { abstains, answerFrom, passagesFor } from './answering.js';
import { DECISION, parseReply, promptFor, type Route } from './guideline.js';
import { type Inquiry, inquiriesIn, lengthOf, metadataOf } from './metadata.js';
import type { PreRoute } from './model.js';
import { type Options, preRouteSchema } from './options.js';

export interface Decision {
  readonly route: Route;
  readonly reason: string;
  /** Why it fell back on retrieval, if it did. */
  readonly flag?: 'too long' | 'malformed';
}

export interface Routed extends Decision {
  readonly passages?: readonly string[];
  readonly answer?: string;
}

export const routingSchema = z.strictObject({
  /** By default the trained one, or with none the language model. */
  router: z.enum(['trained', 'llm', 'rag', 'lc', 'self']).optional(),
  /** How far to go. */
  until: z.enum(['decision', 'passages', 'answer']).default('decision'),
});

const MAX_RATIONALE_TOKENS = 160;

export function tooLong({ document }: Inquiry, { answerer: { window } }: Options): Decision | undefined {
  const length = lengthOf(document);
  return length > window
    ? {
        route: 'rag',
        flag: 'too long',
        reason: `The document has ${length} tokens, and the answering model reads ${window}.`,
      }
    : undefined;
}

/** A local model's decision is read from its probabilities, so that it always has one. */
export async function askRouter(
  chat: ChatModel,
  inquiry: Inquiry,
  options: Options,
  maxTokens = MAX_RATIONALE_TOKENS,
): Promise<Decision> {
  const prompt = promptFor(metadataOf(inquiry, options));
  const reply = await chat.reply(prompt, { maxTokens, temperature: 0, seed: 1 });
  const reason = reply.split(new RegExp(`\\W*${DECISION}`, 'i'))[0].trim();
  const weights = await chat.weigh?.(prompt, `${reason}\n${DECISION}`, [' RAG', ' LC']);
  const route = weights ? (weights[1] > weights[0] ? 'lc' : 'rag') : parseReply(reply).route;
  return route ? { route, reason } : { route: 'rag', flag: 'malformed', reason: "The router's reply has no decision." };
}

/** Routes each question to its document among `context`, and runs only the route that is chosen. */
export async function route(
  { engine, trained, chat }: Means,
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
  const odd = questions.find(({ kind }) => kind !== 'search');
  if (odd) throw inputError(`${odd.where}: it must have a "question".`);

  const inquiries = inquiriesIn(questions, context);
  const model = trained?.model as unknown as PreRoute | undefined;
  const options = (trained?.model.options as Options) ?? preRouteSchema.parse({ name: 'pre-route' });
  const learnt =
    trained && router === 'trained'
      ? await (await engine()).scope(async (compute) => model?.decide(compute, trained.weights, inquiries))
      : undefined;

  async function follow(inquiry: Inquiry, { route, reason, flag }: Decision, as = until): Promise<Routed> {
    const decision = { route, reason, ...(flag && { flag }) };
    if (as === 'decision') return decision;
    const passages = await passagesFor(route, inquiry, options, model?.supplies.text);
    return {
      ...decision,
      ...(as === 'answer' ? { answer: await answerFrom(chat as ChatModel, passages, inquiry.question) } : { passages }),
    };
  }

  async function routeOne(inquiry: Inquiry, i: number): Promise<Routed> {
    const forced = router === 'rag' ? undefined : tooLong(inquiry, options);
    if (forced || router === 'trained') return follow(inquiry, forced ?? (learnt as Decision[])[i]);
    if (router === 'llm') return follow(inquiry, await askRouter(chat as ChatModel, inquiry, options));
    if (router !== 'self') return follow(inquiry, { route: router, reason: 'This router always takes it.' });
    const first = await follow(
      inquiry,
      { route: 'rag', reason: 'The model could answer from the retrieved chunks.' },
      'answer',
    );
    if (abstains(first.answer as string))
      return follow(inquiry, { route: 'lc', reason: 'The model could not answer from the retrieved chunks.' });
    return until === 'answer' ? first : follow(inquiry, first);
  }

  const routed: Routed[] = [];
  for (const [i, inquiry] of inquiries.entries()) routed.push(await routeOne(inquiry, i));
  return routed;
}
