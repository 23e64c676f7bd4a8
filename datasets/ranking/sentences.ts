/**
 * A full stop ends a sentence if a capital or a digit follows it, unless it ends a common abbreviation or an initial.
 */
const SENTENCE_END =
  /(?<!\b(?:[A-Z]|vs|al|e\.g|i\.e|[Ff]ig|[Ee]q|[Nn]o|approx|ca|Dr|St)\.)(?<=[.!?])\s+(?=[\p{Lu}\d"“([])|(?<=[。！？])(?=.)/u;

export const splitSentences = (text: string) => text.split(SENTENCE_END).flatMap((sentence) => sentence.trim() || []);
