import { appendFileSync } from 'node:fs';
import { OWNER_ONLY } from '../../shared/node/files.js';
import { escapeControls } from '../../shared/printable.js';
import { RateLimiter } from './rate-limiter.js';

export type AuditEvent =
  'started' | 'invited' | 'enrolled' | 'revoked' | 'refused' | 'declined' | 'submitted' | 'cancelled' | 'ended';

/** Who did what, as JSON Lines. It names invitations by their ids, and never holds a token or a ticket. */
export class AuditLog {
  /** Anyone can cause a refusal, and must not be able to fill the disk with them. */
  readonly #refusalLimiter = new RateLimiter({ perSecond: 1, burst: 100 });
  #unrecorded = 0;

  constructor(private readonly path: string) {}

  record(event: AuditEvent, details: Readonly<Record<string, unknown>>): void {
    if (['refused', 'declined'].includes(event) && !this.#refusalLimiter.tryAcquire('')) {
      this.#unrecorded++;
      return;
    }
    const line = { time: new Date().toISOString(), event, ...details, unrecordedBefore: this.#unrecorded || undefined };
    appendFileSync(this.path, `${escapeControls(JSON.stringify(line))}\n`, { mode: OWNER_ONLY });
    this.#unrecorded = 0;
  }
}
