/** A prefix that some semantic IDs share. The node of a complete ID has its `item`. */
export interface TrieNode {
  readonly children: Map<number, TrieNode>;
  item?: number;
}

export function buildTrie(ids: Iterable<readonly [item: number, codes: readonly number[]]>): TrieNode {
  const root: TrieNode = { children: new Map() };
  for (const [item, codes] of ids) {
    let node = root;
    for (const code of codes) {
      if (!node.children.has(code)) node.children.set(code, { children: new Map() });
      node = node.children.get(code) as TrieNode;
    }
    node.item = item;
  }
  return root;
}

/**
 * The children, by code, of a union of tries. A union is a list of nodes that advance together, so no trie is copied.
 */
export function mergeChildren(union: readonly TrieNode[]): Map<number, TrieNode[]> {
  const children = new Map<number, TrieNode[]>();
  for (const node of union)
    for (const [code, child] of node.children) children.set(code, [...(children.get(code) ?? []), child]);
  return children;
}
