import { CoveyError } from '../../shared/errors.js';

export interface QuorumRules {
  readonly members: readonly string[];
  readonly quorum: number;
  /** A further condition on who was accepted. If it holds for some members, it must hold for any more. */
  suffices?(accepted: ReadonlySet<string>): boolean;
  readonly deadlineMs?: number;
  /** The deadline has passed below quorum. */
  onOverdue(missing: string[]): void;
  /** It has closed or failed, and takes no more answers. */
  onShut?(): void;
}

/**
 * Decides when one task of one round closes. This is the whole rule:
 *
 * 1. Its members are fixed when it opens. Joining and leaving change nothing.
 * 2. A member's first answer is final, whether accepted or refused.
 * 3. It closes when every member has answered, or when the deadline has passed, provided that a quorum was accepted.
 * 4. It fails as soon as so many were refused that no quorum can be reached.
 */
export class QuorumBarrier {
  /** The members whose replies were accepted, in their original order. */
  readonly closed: Promise<string[]>;
  readonly #pending: Set<string>;
  readonly #accepted = new Set<string>();
  readonly #timer: ReturnType<typeof setTimeout> | undefined;
  #overdue = false;
  #open = true;
  #batching = false;
  #resolve!: (accepted: string[]) => void;
  #reject!: (error: unknown) => void;

  constructor(readonly rules: QuorumRules) {
    this.#pending = new Set(rules.members);
    this.closed = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (rules.deadlineMs !== undefined) this.#timer = setTimeout(() => this.#passDeadline(), rules.deadlineMs);
  }

  /** The members that have not answered. */
  get pending(): ReadonlySet<string> {
    return this.#pending;
  }

  isPending(client: string): boolean {
    return this.#open && this.#pending.has(client);
  }

  accept(client: string): void {
    if (!this.isPending(client)) return;
    this.#pending.delete(client);
    this.#accepted.add(client);
    this.#closeIfDone();
  }

  refuse(client: string, reason: string): void {
    if (!this.isPending(client)) return;
    this.#pending.delete(client);
    const { members, quorum, suffices } = this.rules;
    const maxAccepted = this.#accepted.size + this.#pending.size;
    if (maxAccepted >= quorum && (suffices?.(new Set([...this.#accepted, ...this.#pending])) ?? true))
      this.#closeIfDone();
    else {
      const refused = `${members.length - maxAccepted} of ${members.length} replies were refused`;
      const consequence =
        maxAccepted < quorum ? `the quorum of ${quorum} cannot be met` : 'the secure sum cannot be opened';
      this.abort(new CoveyError('failed', `${refused}, so ${consequence}. The last was from ${client}: ${reason}`));
    }
  }

  /** It does not close between the answers that `deliverAnswers` brings. */
  batch(deliverAnswers: () => void): void {
    this.#batching = true;
    try {
      deliverAnswers();
    } finally {
      this.#batching = false;
    }
    if (this.#open) this.#closeIfDone();
  }

  abort(error: unknown): void {
    this.#close();
    this.#reject(error);
  }

  #passDeadline(): void {
    this.#overdue = true;
    this.#closeIfDone();
    if (this.#open) this.rules.onOverdue([...this.#pending]);
  }

  #closeIfDone(): void {
    if (this.#batching) return;
    if (this.#accepted.size < this.rules.quorum || (this.#pending.size > 0 && !this.#overdue)) return;
    if (this.rules.suffices?.(this.#accepted) === false) {
      if (this.#pending.size === 0)
        this.abort(new CoveyError('failed', 'too few clients are left for the secure sum to be opened.'));
      return;
    }
    this.#close();
    this.#resolve(this.rules.members.filter((member) => this.#accepted.has(member)));
  }

  #close(): void {
    if (this.#open) this.rules.onShut?.();
    this.#open = false;
    clearTimeout(this.#timer);
  }
}
