import type { ClientEvents, ModelDescription, Proposal } from '../../client/sdk/types.js';
import type { InvitationState, JobPreview } from '../../federation/invitation-preview.js';
import type { Visit } from './visit-store.js';

/** Why the page cannot take a file now. */
export type Obstacle =
  | Exclude<InvitationState, 'open'>
  | 'keyRevoked'
  | 'noLink'
  | 'damagedLink'
  | 'insecure'
  | 'noStorage'
  | 'otherTab'
  | 'unreachable'
  | 'noJob'
  | 'jobEnded'
  | 'unsupported'
  | 'deleted';

export type Activity =
  | { readonly name: 'connecting' | 'offline' | 'waiting' }
  | ({ readonly name: 'downloading' } & ClientEvents['transfer'])
  | { readonly name: 'working'; readonly round: number; readonly progress?: ClientEvents['progress'] }
  | { readonly name: 'sent' | 'late' | 'refused'; readonly round: number };

export type Stage =
  | { readonly name: 'loading' }
  | { readonly name: 'blocked'; readonly obstacle: Obstacle }
  | { readonly name: 'choose'; readonly problem?: { readonly message: string; readonly dataName: string } }
  | { readonly name: 'checking'; readonly dataName: string }
  | { readonly name: 'consent'; readonly dataName: string; readonly proposal: Proposal }
  | { readonly name: 'training' }
  | { readonly name: 'ended' };

/** All that the page shows. */
export interface PageState {
  readonly stage: Stage;
  /** The job that this browser could join now. */
  readonly offer?: { readonly job: JobPreview; readonly group?: string };
  readonly visit?: Visit;
  readonly activity: Activity;
  readonly engine?: ClientEvents['engine'];
  readonly model?: ModelDescription;
  readonly warnings: readonly string[];
  readonly hasKey: boolean;
  readonly hasDataCopy: boolean;
  /** Unknown until the page has tried to store its own code. */
  readonly worksOffline?: boolean;
}

/** Holds the state, and tells the view of each change. */
export class PageStore {
  state: PageState = {
    stage: { name: 'loading' },
    activity: { name: 'connecting' },
    warnings: [],
    hasKey: false,
    hasDataCopy: false,
  };

  constructor(private readonly onChange: () => void) {}

  update(changes: Partial<PageState>): void {
    this.state = { ...this.state, ...changes };
    this.onChange();
  }

  warn(message: string): void {
    this.update({ warnings: [...new Set([...this.state.warnings, message])] });
  }
}
