import { mergeChildren, type TrieNode } from './trie.js';

/** The items that one search may find: those in any of the `tries`, but not in `except`. */
export interface SearchConstraint {
  readonly tries: readonly TrieNode[];
  readonly except?: ReadonlySet<number>;
}

interface Beam {
  readonly codes: readonly number[];
  readonly score: number;
  readonly nodes: readonly TrieNode[];
}

export interface BeamSearchResult {
  /** Best first, each with its log-probability. */
  readonly hits: readonly { item: number; codes: readonly number[]; score: number }[];
  /** How many prefixes were scored. */
  readonly visited: number;
}

/**
 * Runs the model on every search's beams, which have `level` codes so far. Returns a lookup of the next code's
 * log-probability.
 */
export type ScorePrefixes = (
  prefixes: (readonly number[])[][],
  level: number,
) => Promise<(search: number, beam: number, code: number) => number>;

const compareBeams = (a: Beam, b: Beam) =>
  b.score - a.score || a.codes.reduce((order, code, i) => order || code - b.codes[i], 0);

/**
 * Constrained beam search, for a batch of searches at once. A code that the tries forbid is dropped, and the other
 * codes' probabilities are not renormalised. Ties go to the smaller ID.
 */
export async function beamSearch(
  constraints: readonly SearchConstraint[],
  { levels, width }: { levels: number; width: number },
  scorePrefixes: ScorePrefixes,
): Promise<BeamSearchResult[]> {
  let beamsBySearch = constraints.map(({ tries }): Beam[] => [{ codes: [], score: 0, nodes: tries }]);
  const visited = constraints.map(() => 0);
  for (let level = 0; level < levels; level++) {
    const getLogProb = await scorePrefixes(
      beamsBySearch.map((beams) => beams.map(({ codes }) => codes)),
      level,
    );
    beamsBySearch = beamsBySearch.map((beams, search) => {
      const expanded: Beam[] = [];
      for (const [beam, { codes, score, nodes: parents }] of beams.entries())
        for (const [code, nodes] of mergeChildren(parents))
          if (!constraints[search].except?.has(nodes[0].item as number))
            expanded.push({ codes: [...codes, code], score: score + getLogProb(search, beam, code), nodes });
      visited[search] += expanded.length;
      return expanded.sort(compareBeams).slice(0, width);
    });
  }
  return beamsBySearch.map((beams, search) => ({
    hits: beams.map(({ codes, score, nodes }) => ({ item: nodes[0].item as number, codes, score })),
    visited: visited[search],
  }));
}
