export interface QuorumRules {
  readonly members: readonly string[];
  readonly quorum: number;
  /** Under over-selection, the number of accepted replies at which the others are no longer waited for. */
  readonly target?: number;
  /** A secure sum's further condition on who was accepted. If it holds for some members, it must hold for any more. */
  suffices?(accepted: ReadonlySet<string>): boolean;
}

export type BarrierState =
  | { readonly status: 'open' }
  /** `accepted` is in the order of the members. */
  | { readonly status: 'closed'; readonly accepted: readonly string[] }
  | { readonly status: 'failed'; readonly reason: string };

/**
 * Decides when one task of one round closes:
 *
 * 1. Its members are fixed when it opens. Joining and leaving change nothing.
 * 2. A member's first answer is final, whether accepted or refused.
 * 3. It closes when every member has answered, when its target is met, or when the deadline has passed, provided that a
 *    quorum was accepted.
 * 4. It fails as soon as so many were refused that no quorum can be reached.
 *
 * `RoundScheduler` decides what follows if it fails, or stays open past its deadline.
 */
export class QuorumBarrier {
  readonly #pending: Set<string>;
  readonly #accepted = new Set<string>();
  readonly #refusals = new Map<string, string>();
  #isOverdue = false;
  #state: BarrierState = { status: 'open' };

  constructor(private readonly rules: QuorumRules) {
    this.#pending = new Set(rules.members);
    this.#closeIfDone();
  }

  get state(): BarrierState {
    return this.#state;
  }

  /** The members that have not answered. */
  get pending(): ReadonlySet<string> {
    return this.#pending;
  }

  /** Why each refused member was refused. */
  get refusals(): ReadonlyMap<string, string> {
    return this.#refusals;
  }

  get isOverdue(): boolean {
    return this.#isOverdue;
  }

  /** The barrier never closes between these clients, since a relay's sum of their replies cannot be taken apart. */
  accept(clients: readonly string[]): void {
    if (this.#state.status !== 'open') return;
    for (const client of clients) if (this.#pending.delete(client)) this.#accepted.add(client);
    this.#closeIfDone();
  }

  refuse(clients: readonly string[], reason: string): void {
    for (const client of clients) {
      if (this.#state.status !== 'open' || !this.#pending.delete(client)) continue;
      this.#refusals.set(client, reason);
      this.#failIfHopeless(client, reason);
    }
    this.#closeIfDone();
  }

  passDeadline(): void {
    this.#isOverdue = true;
    this.#closeIfDone();
  }

  #failIfHopeless(refusedClient: string, reason: string): void {
    const { members, quorum, suffices } = this.rules;
    const maxAccepted = this.#accepted.size + this.#pending.size;
    const canReachQuorum = maxAccepted >= quorum;
    if (canReachQuorum && suffices?.(new Set([...this.#accepted, ...this.#pending])) !== false) return;
    const refused = `${members.length - maxAccepted} of ${members.length} replies were refused`;
    const consequence = canReachQuorum ? 'the secure sum cannot be opened' : `the quorum of ${quorum} cannot be met`;
    this.#state = {
      status: 'failed',
      reason: `${refused}, so ${consequence}. The last was from ${refusedClient}: ${reason}`,
    };
  }

  #closeIfDone(): void {
    const { members, quorum, target = Infinity, suffices } = this.rules;
    const allAnswered = this.#pending.size === 0;
    if (this.#state.status !== 'open' || this.#accepted.size < quorum) return;
    if (!allAnswered && !this.#isOverdue && this.#accepted.size < target) return;
    if (suffices?.(this.#accepted) !== false)
      this.#state = { status: 'closed', accepted: members.filter((member) => this.#accepted.has(member)) };
    else if (allAnswered)
      this.#state = { status: 'failed', reason: 'too few clients are left for the secure sum to be opened.' };
  }
}
