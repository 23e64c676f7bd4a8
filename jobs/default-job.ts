/** A spam filter, trained across eight mailboxes that hold very different shares of spam. */
export const DEFAULT_JOB = {
  rounds: 20,
  model: { name: 'linear', bias: false },
  data: { partition: { name: 'dirichlet', alpha: 0.5 } },
  clients: { count: 8 },
  train: { epochs: 2, batchSize: 32, optimizer: { name: 'sgd', lr: 5, momentum: 0.9 } },
} as const;
