import { FACETS, type Paper } from '../../../datasets/ranking/records.js';
import { range } from '../../../shared/math.js';
import { takeRows } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { meanDirection, type SentenceEncoder } from '../../text/encoder.js';

/** A text as the frozen encoder sees it. */
export interface Passage {
  readonly whole: ArrayLike<number>;
  /** A vector for each sentence, or for each token of a single one. [units, width] */
  readonly units: HostTensor;
  /** The facet of each sentence, or -1. None for tokens. */
  readonly labels: readonly number[];
  /** Whether those come from the data, and not from the sentences' places. */
  readonly stated: boolean;
}

const MAX_SENTENCES = 24;
const MAX_TOKENS = 48;

/** A stop ends a sentence if a capital or a digit follows, and it does not end a usual abbreviation or an initial. */
const SENTENCE_END =
  /(?<!\b(?:[A-Z]|vs|al|e\.g|i\.e|[Ff]ig|[Ee]q|[Nn]o|approx|ca|Dr|St)\.)(?<=[.!?])\s+(?=[\p{Lu}\d"“([])|(?<=[。！？])(?=.)/u;

export const splitSentences = (text: string) => text.split(SENTENCE_END).flatMap((sentence) => sentence.trim() || []);

/** In the order of the facets. */
const HEADINGS = [
  /^(BACKGROUND|OBJECTIVES?|CONTEXT|PURPOSE|INTRODUCTION|AIMS?|IMPORTANCE|RATIONALE)\b/,
  /^(METHOD(S|OLOGY)?|DESIGN|SETTINGS?|PARTICIPANTS|PATIENTS|SUBJECTS|INTERVENTIONS?|MATERIALS|MAIN OUTCOMES?|DATA|STUDY|EXPERIMENTAL)\b/,
  /^(RESULTS?|FINDINGS|CONCLUSIONS?|INTERPRETATION|MEASUREMENTS)\b/,
];

/** As supplied; or else by the last heading; or else by place, with 30% for the background and 30% for the method. */
export function labelFacets(
  sentences: readonly string[],
  supplied?: Paper['facets'],
): Pick<Passage, 'labels' | 'stated'> {
  if (supplied) return { stated: true, labels: sentences.map((_, i) => FACETS.indexOf(supplied[i] as never)) };
  const headingFacets = sentences.map((sentence) => HEADINGS.findIndex((heading) => heading.test(sentence)));
  if (new Set(headingFacets.filter((facet) => facet >= 0)).size > 1)
    return {
      stated: true,
      labels: headingFacets.map((_, i) => headingFacets.findLast((facet, j) => j <= i && facet >= 0) ?? -1),
    };
  return { stated: false, labels: sentences.map((_, i) => Math.min(2, Math.floor((10 * i) / (3 * sentences.length)))) };
}

export const joinPaperText = ({ title, text }: Pick<Paper, 'title' | 'text'>) =>
  [title, text].flat().filter(Boolean).join(' ');

export async function encodePassage(
  encoder: SentenceEncoder,
  source: Pick<Paper, 'title' | 'text' | 'facets'>,
  { byToken = true } = {},
): Promise<Passage> {
  const { title, text, facets } = source;
  const body = typeof text === 'string' ? splitSentences(text) : text;
  const sentences = [...(title ? [title] : []), ...body];
  const { labels, stated } = labelFacets(body, facets);
  const isSingleSentence = sentences.length < 2;
  // Tokens first: they bring the pooled vector with them.
  const units = await (isSingleSentence && byToken
    ? encoder.tokens(joinPaperText(source), MAX_TOKENS)
    : encoder.pooled(isSingleSentence ? [joinPaperText(source)] : sentences.slice(0, MAX_SENTENCES)));
  const whole = (await encoder.pooled([joinPaperText(source)])).data;
  return {
    whole,
    units,
    stated,
    labels: isSingleSentence ? [] : [...(title ? [-1] : []), ...labels].slice(0, MAX_SENTENCES),
  };
}

/** The odd and the even sentences, as two texts. */
export const splitPassage = ({ units, labels, stated }: Passage) =>
  [0, 1].map((parity): Passage => {
    const rows = range(labels.length).filter((row) => row % 2 === parity);
    const half = takeRows(units, rows);
    return {
      whole: meanDirection(half.data, half.shape[1]),
      units: half,
      labels: rows.map((row) => labels[row]),
      stated,
    };
  });
