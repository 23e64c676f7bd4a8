import { FACETS, type Paper } from '../../../datasets/ranking/records.js';
import { splitSentences } from '../../../datasets/ranking/sentences.js';
import { range } from '../../../shared/math.js';
import { takeRows } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { meanDirection, type SentenceEncoder } from '../../text/encoder.js';

/** A paper or a question, as the frozen encoder embeds it. */
export interface Passage {
  /** The embedding of the whole text. */
  readonly whole: ArrayLike<number>;
  /**
   * What the anchors attend over: a vector for each sentence or, in a text of one sentence, for each token. [units,
   * width]
   */
  readonly units: HostTensor;
  /** The index in `FACETS` of each sentence's facet, or -1. Empty if the units are tokens. */
  readonly labels: readonly number[];
  /** Whether the labels come from the data or its headings, and are not guessed from the sentences' positions. */
  readonly hasExplicitLabels: boolean;
}

const MAX_SENTENCES = 24;
const MAX_TOKENS = 48;

/** The headings of structured abstracts, in the order of `FACETS`. */
const HEADINGS = [
  /^(BACKGROUND|OBJECTIVES?|CONTEXT|PURPOSE|INTRODUCTION|AIMS?|IMPORTANCE|RATIONALE)\b/,
  /^(METHOD(S|OLOGY)?|DESIGN|SETTINGS?|PARTICIPANTS|PATIENTS|SUBJECTS|INTERVENTIONS?|MATERIALS|MAIN OUTCOMES?|DATA|STUDY|EXPERIMENTAL)\b/,
  /^(RESULTS?|FINDINGS|CONCLUSIONS?|INTERPRETATION|MEASUREMENTS)\b/,
];

/**
 * Labels each sentence with a facet. In order of preference: the supplied labels, the latest heading of a structured
 * abstract, or the position (30% background, 30% method, the rest result).
 */
export function labelFacets(
  sentences: readonly string[],
  supplied?: Paper['facets'],
): Pick<Passage, 'labels' | 'hasExplicitLabels'> {
  if (supplied)
    return { hasExplicitLabels: true, labels: sentences.map((_, i) => FACETS.indexOf(supplied[i] as never)) };
  const headingFacets = sentences.map((sentence) => HEADINGS.findIndex((heading) => heading.test(sentence)));
  if (new Set(headingFacets.filter((facet) => facet >= 0)).size > 1)
    return {
      hasExplicitLabels: true,
      labels: headingFacets.map((_, i) => headingFacets.findLast((facet, j) => j <= i && facet >= 0) ?? -1),
    };
  return {
    hasExplicitLabels: false,
    labels: sentences.map((_, i) => Math.min(2, Math.floor((10 * i) / (3 * sentences.length)))),
  };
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
  const { labels, hasExplicitLabels } = labelFacets(body, facets);
  const isSingleSentence = sentences.length < 2;
  const wholeText = joinPaperText(source);
  const unitTexts = isSingleSentence ? [wholeText] : sentences.slice(0, MAX_SENTENCES);
  // Tokens are encoded before the whole text, because encoding them also caches the pooled vector.
  const units =
    isSingleSentence && byToken ? await encoder.tokens(wholeText, MAX_TOKENS) : await encoder.pooled(unitTexts);
  const whole = (await encoder.pooled([wholeText])).data;
  return {
    whole,
    units,
    hasExplicitLabels,
    labels: isSingleSentence ? [] : [...(title ? [-1] : []), ...labels].slice(0, MAX_SENTENCES),
  };
}

/** Splits a paper into its even and its odd sentences, which make a positive pair when no related papers are known. */
export const splitPassage = ({ units, labels, hasExplicitLabels }: Passage) =>
  [0, 1].map((parity): Passage => {
    const rows = range(labels.length).filter((row) => row % 2 === parity);
    const half = takeRows(units, rows);
    return {
      whole: meanDirection(half.data, half.shape[1]),
      units: half,
      labels: rows.map((row) => labels[row]),
      hasExplicitLabels,
    };
  });
