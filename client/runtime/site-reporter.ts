import { type AnyRows, type Dataset, subsetRows } from '../../datasets/rows.js';
import { getModelAdapter } from '../../domains/index.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { ClientReport } from '../../protos/messages.js';
import { sha256 } from '../../shared/digest.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import { range } from '../../shared/math.js';

/** What the server's operator is told. These never vary, so that they give nothing away. */
const NOTICES = {
  lostState: 'its private state was lost, so it starts afresh.',
  unusableRows: 'some of its rows have a label that the run lacks, or otherwise do not fit. It trains on the others.',
};

/** A site's data, as far as its report needs it. */
export interface ReportedSource {
  /** Changes whenever the data does. It never leaves the site as it is. */
  getVersion(): string;
  /** Whether some examples were left out because the run could not take them. */
  hasRejectedRows?(): boolean;
}

/** Keeps track of what a deployed site tells the server, and its own operator, about its data and its state. */
export class SiteReporter {
  readonly #notices = new Set<string>();

  /** `secret` keeps the server from testing guesses of the data against its id. */
  constructor(
    private readonly source: ReportedSource,
    private readonly secret: string,
    private readonly warn: (message: string) => void,
  ) {}

  async buildReport({ rows, dataGrows }: Pick<ClientReport, 'rows' | 'dataGrows'>): Promise<ClientReport> {
    if (this.source.hasRejectedRows?.()) this.#notices.add(NOTICES.unusableRows);
    const dataId = await sha256(`data ${this.secret} ${this.source.getVersion()}`);
    return { dataId, rows, dataGrows, notices: [...this.#notices] };
  }

  noteLostState(committedRound: number): void {
    this.#notices.add(NOTICES.lostState);
    this.warn(
      `This site has no private state from the run's first ${pluralize(committedRound, 'round')}, so it starts afresh.`,
    );
  }

  /** Tells the site's operator what the run's model passes over in the data. */
  warnOfUnusedData({ train }: Dataset<AnyRows>, { model, schema }: MethodInstance): void {
    for (const message of getModelAdapter(model).listDataWarnings?.(train, model, schema) ?? []) this.warn(message);
  }

  /** Leaves out the rows whose label the run's model has no output for, unless no training row would remain. */
  dropUnknownLabels(data: Dataset<AnyRows>, { model, schema }: MethodInstance): Dataset<AnyRows> {
    const labels = data.train.labels.concat(data.test?.labels ?? [], data.validation?.labels ?? []);
    const unknown = new Set(getModelAdapter(model).findUnknownLabels?.(labels, schema));
    const keepKnown = (rows: AnyRows) => {
      const kept = range(rows.labels.length).filter((row) => !unknown.has(rows.labels[row]));
      return kept.length > 0 ? subsetRows(rows, kept) : undefined;
    };
    const train = unknown.size > 0 && keepKnown(data.train);
    if (!train) return data;
    if (!this.#notices.has(NOTICES.unusableRows)) {
      const count = pluralize(labels.filter((label) => unknown.has(label)).length, 'row');
      const names = formatNameList([...unknown].map((label) => `"${label}"`));
      this.warn(`The run has no label ${names}, so it goes on without ${count} of this site.`);
    }
    this.#notices.add(NOTICES.unusableRows);
    return {
      train,
      test: data.test && keepKnown(data.test),
      validation: data.validation && keepKnown(data.validation),
    };
  }
}
