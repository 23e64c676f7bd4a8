const DAY_MS = 86_400_000;

/** Parses a number, or an ISO date as a count of days. The unit does not matter, since times are only compared. */
export function parseSnapshotTime(text: string): number | undefined {
  if (!text.trim()) return undefined;
  const [, date] = /^(\d{4}-\d\d-\d\d)(?:[T ].*)?$/.exec(text) ?? [];
  const time = date ? Date.parse(date) / DAY_MS : Number(text);
  return Number.isFinite(time) ? time : undefined;
}
