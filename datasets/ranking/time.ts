const DAY_MS = 86_400_000;

/** A number as it stands, or the day of an ISO date. Only the order of times matters, and whether two are equal. */
export function parseSnapshotTime(text: string): number | undefined {
  const [, date] = /^(\d{4}-\d\d-\d\d)(?:[T ].*)?$/.exec(text) ?? [];
  const time = date ? Date.parse(date) / DAY_MS : text.trim() ? Number(text) : Number.NaN;
  return Number.isFinite(time) ? time : undefined;
}
