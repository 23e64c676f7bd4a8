/** What `data.task` may name, beside `auto`. */
export const OBJECTIVE_NAMES = ['classification', 'regression', 'multilabel', 'segmentation'] as const;

export type ObjectiveName = (typeof OBJECTIVE_NAMES)[number];
