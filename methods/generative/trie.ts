/** A prefix of some semantic IDs. A whole one has an `item`. */
export interface Prefix {
  readonly children: Map<number, Prefix>;
  item?: number;
}

export function trieOf(ids: Iterable<readonly [item: number, codes: readonly number[]]>): Prefix {
  const root: Prefix = { children: new Map() };
  for (const [item, codes] of ids) {
    let node = root;
    for (const code of codes) {
      if (!node.children.has(code)) node.children.set(code, { children: new Map() });
      node = node.children.get(code) as Prefix;
    }
    node.item = item;
  }
  return root;
}

/** A union of tries is a list of nodes that advance together, so nothing is copied. */
export function childrenOf(union: readonly Prefix[]): Map<number, Prefix[]> {
  const children = new Map<number, Prefix[]>();
  for (const node of union)
    for (const [code, child] of node.children) children.set(code, [...(children.get(code) ?? []), child]);
  return children;
}
