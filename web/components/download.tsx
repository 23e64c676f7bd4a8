import { escapeUntrustedCsvCell } from '../../shared/csv-cell.js';

export type CsvRows = readonly (readonly string[])[];

export function downloadFile(fileName: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

/** No cell can run as a formula in a spreadsheet. */
export function downloadCsv(fileName: string, rows: CsvRows): void {
  const lines = rows.map((cells) => `${cells.map(escapeUntrustedCsvCell).join(',')}\n`);
  downloadFile(fileName, new Blob(lines, { type: 'text/csv' }));
}

export const CsvButton = ({ fileName, rows }: { readonly fileName: string; readonly rows: CsvRows }) => (
  <button
    type="button"
    class="small"
    aria-label={`CSV: download ${fileName}`}
    onClick={() => downloadCsv(fileName, rows)}
  >
    CSV
  </button>
);
