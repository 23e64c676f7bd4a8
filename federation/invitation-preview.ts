// What the holder of an invitation may learn before joining. The server builds it, and the join page shows it.

import type { DataLayout } from '../datasets/layouts.js';
import type { ColumnType } from '../datasets/read-options.js';
import type { DataSchema } from '../datasets/schema.js';
import type { Job } from './job.js';

export interface RequestedColumn {
  readonly name: string;
  readonly type?: ColumnType;
  readonly optional?: boolean;
  readonly values?: readonly string[];
  readonly range?: readonly [number, number] | readonly [string, string];
}

/** The data that a job wants, as far as the job, its schema or the sites that have joined show it. */
export interface DataRequest {
  /** `any` is a table or images, whichever the first sites bring. */
  readonly form: 'table' | 'images' | 'jsonl' | 'any';
  /** A table's features, if they are known. */
  readonly columns?: readonly RequestedColumn[];
  /** The columns that the model learns to predict. If the job names none, a table's last column is its label. */
  readonly labelColumns: readonly RequestedColumn[];
  /** The labels that the model chooses among, if they are known. */
  readonly classes?: readonly string[];
  /** Channels, height and width. */
  readonly imageShape?: readonly number[];
  /** Whether images of other sizes are brought to that shape. */
  readonly resizesImages?: boolean;
  /** One record of each kind that the job reads. A query is of the first kind. */
  readonly sampleRecords?: readonly object[];
}

export interface JobPreview {
  readonly name: string;
  readonly runId: string;
  readonly about?: Job['about'];
  /** As `GetJob` gives it. */
  readonly jobJson: string;
  readonly rounds: number;
  /** How many clients must be there before round 1. */
  readonly clientCount: number;
  readonly groups: readonly string[];
  /** False for a job that trains no model, such as one that pools statistics. */
  readonly trains: boolean;
  /** It is missing if a browser cannot take part, as in a job that needs a plugin. */
  readonly request?: DataRequest;
  readonly preferredMetrics: readonly string[];
  readonly schema?: DataSchema;
  /** Until there is a schema: the layout of the server's test data, or else the commonest among the waiting sites. */
  readonly layout?: DataLayout;
  /** Whether the server would refuse data that conflicts with `layout`. */
  readonly isLayoutSettled?: boolean;
}

export type InvitationState = 'open' | 'unknown' | 'revoked' | 'used' | 'expired';

/** All but `state` is missing unless the invitation is open, or the caller has already enrolled. */
export interface InvitationPreview {
  readonly state: InvitationState;
  readonly group?: string;
  /** The job that the server is running, if any. */
  readonly job?: JobPreview;
  /** How the job that the caller asked about has ended, if it has. */
  readonly end?: { readonly state: string; readonly note: string };
}
