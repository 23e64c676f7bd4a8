import type { RecordFields, ResolvedJob } from '../domains/adapter.js';

/** The part of a resolved job that decides how data is read. */
export type DataContext = Pick<ResolvedJob, 'job' | 'plugins' | 'extensions'>;

/** A site's text records need a label only if one of the method's extensions uses it. */
export const getSiteRecordFields = ({ extensions }: DataContext): RecordFields => ({
  withLabels: extensions.some(({ needs }) => needs?.labels),
});
