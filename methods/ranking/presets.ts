import * as z from 'zod';
import { defineMethod, rankingAveraging, rankingAveragingOptions } from '../index.js';

// These papers contribute a network, which is in models/ranking/ under the same name. Each method is `rankingAveraging`
// of that network. If a rule changes that all clients of a network must share, give its method a higher version.

/** A network that reports how much its data uses each row takes `rankingAveragingOptions`. */
const definePreset = (name: string, summary: string, options: z.ZodObject = z.strictObject({})) =>
  defineMethod({ name, version: 1, summary, trains: 'ranking', model: name, options, create: rankingAveraging });

export const calir = definePreset(
  'calir',
  "Searches products by finding a query's category path in silent steps, and then writing semantic IDs within it.",
);

export const fairMoe = definePreset(
  'fair-moe',
  'Trains LoRA experts on twin prompts, so that a recommender gives the same advice whatever attributes are stated.',
  rankingAveragingOptions,
);

/** The version covers the matrix of budgets. */
export const intentAnony = definePreset(
  'intent-anony',
  'Learns why texts are written and which words reveal their authors, to hide the details that a purpose does not need.',
);

export const lasar = definePreset(
  'lasar',
  "Writes the semantic ID of a user's next item, after as many silent reasoning steps as that user needs.",
);

/** The version covers the routing guideline. */
export const preRoute = definePreset(
  'pre-route',
  'Distils a small router that chooses, from metadata alone, between retrieving from a document and reading all of it.',
);

/** The version covers the rules of the parser and the verifier, so that every client gives the same rewards. */
export const realign = definePreset(
  'realign',
  'Reranks products by whether what they show meets each requirement of the query.',
);

/** Zhang et al., "Temporal Knowledge Graph Reasoning via Multigranularity Knowledge Refinement". */
export const tMkr = definePreset(
  't-mkr',
  'Forecasts facts in a temporal knowledge graph, from a history that is pruned by edge and by node.',
  rankingAveragingOptions,
);

/** Dou et al., "UniFAR: A Unified Facet-Aware Retrieval Framework for Scientific Documents", arXiv 2602.23766. */
export const unifar = definePreset(
  'unifar',
  'Finds papers for a question, or like another paper, by one vector for each facet of a text.',
);
