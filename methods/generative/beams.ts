import { childrenOf, type Prefix } from './trie.js';

/** What one search may find. */
export interface Scope {
  readonly tries: readonly Prefix[];
  readonly except?: ReadonlySet<number>;
}

interface Beam {
  readonly codes: readonly number[];
  readonly score: number;
  readonly nodes: readonly Prefix[];
}

export interface Found {
  /** Best first, each with its log-probability. */
  readonly hits: readonly { item: number; codes: readonly number[]; score: number }[];
  /** How many prefixes were scored. */
  readonly visited: number;
}

/** Gives the log-probability of `code` after each search's beams, which all have `level` codes so far. */
export type Expand = (
  prefixes: (readonly number[])[][],
  level: number,
) => Promise<(search: number, beam: number, code: number) => number>;

const bestFirst = (a: Beam, b: Beam) =>
  b.score - a.score || a.codes.reduce((order, code, i) => order || code - b.codes[i], 0);

/** Several searches in step. A code that a trie forbids is dropped, and the rest are not renormalised. Ties go to the smaller ID. */
export async function beamSearch(
  scopes: readonly Scope[],
  { levels, width }: { levels: number; width: number },
  expand: Expand,
): Promise<Found[]> {
  let all = scopes.map(({ tries }): Beam[] => [{ codes: [], score: 0, nodes: tries }]);
  const visited = scopes.map(() => 0);
  for (let level = 0; level < levels; level++) {
    const logProbOf = await expand(
      all.map((beams) => beams.map(({ codes }) => codes)),
      level,
    );
    all = all.map((beams, search) => {
      const grown: Beam[] = [];
      for (const [beam, { codes, score, nodes: from }] of beams.entries())
        for (const [code, nodes] of childrenOf(from))
          if (!scopes[search].except?.has(nodes[0].item as number))
            grown.push({ codes: [...codes, code], score: score + logProbOf(search, beam, code), nodes });
      visited[search] += grown.length;
      return grown.sort(bestFirst).slice(0, width);
    });
  }
  return all.map((beams, search) => ({
    hits: beams.map(({ codes, score, nodes }) => ({ item: nodes[0].item as number, codes, score })),
    visited: visited[search],
  }));
}
