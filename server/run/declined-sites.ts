import { CoveyError } from '../../shared/errors.js';
import { formatNameList } from '../../shared/format.js';
import type { Clock } from '../clock.js';

/** A fleet may have any number of devices that decline, so only the latest are kept. */
const MAX_DECLINES = 1000;

/** The sites that have turned the job down, and have not joined since. */
export class DeclinedSites {
  /** By owner, in the order of arrival. */
  readonly #byOwner = new Map<string, { name: string; reason: string }>();
  #latestAtMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  record(owner: string, name: string | undefined, reason: string): void {
    this.#byOwner.delete(owner);
    this.#byOwner.set(owner, { name: name ?? 'A client', reason });
    if (this.#byOwner.size > MAX_DECLINES) this.#byOwner.delete(this.#byOwner.keys().next().value as string);
    this.#latestAtMs = this.clock.nowMs();
  }

  clear(owner: string): void {
    this.#byOwner.delete(owner);
  }

  /** A sentence for each reason, with the sites that gave it. */
  describe(): string {
    const namesByReason = new Map<string, string[]>();
    for (const { name, reason } of this.#byOwner.values())
      namesByReason.set(reason, [...(namesByReason.get(reason) ?? []), name]);
    return [...namesByReason].map(([reason, names]) => `${formatNameList(names)} declined: ${reason}.`).join(' ');
  }

  /** Throws if the last decline is `graceMs` old, and fewer than `needed` sites could still take part. */
  throwIfTooMany(needed: number, countWillingSites: (declined: ReadonlySet<string>) => number, graceMs: number): void {
    if (this.#byOwner.size === 0 || this.clock.nowMs() - this.#latestAtMs < graceMs) return;
    if (countWillingSites(new Set(this.#byOwner.keys())) < needed)
      throw new CoveyError('failed', `Too few sites are left for a job that needs ${needed}. ${this.describe()}`);
  }
}
