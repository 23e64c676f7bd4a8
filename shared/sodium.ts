export type Sodium = typeof import('libsodium-wrappers').default;

/** Loaded on first use, since a run with no invitations and no secure aggregation needs none of it. */
export async function loadSodium(): Promise<Sodium> {
  const { default: sodium } = await import('libsodium-wrappers');
  await sodium.ready;
  return sodium;
}
