import type { DataRequest, RequestedColumn } from '../../federation/invitation-preview.js';
import { escapeCsvCell, escapeUntrustedCsvCell } from '../../shared/csv-cell.js';

/** Without it, Excel reads a CSV file in the system's own encoding. */
export const BYTE_ORDER_MARK = '\ufeff';

/** The header of a table for the job. It has no rows, since made-up ones would be trained on if they were left in. */
function listTemplateColumns({ columns, labelColumns }: DataRequest): string[] {
  const getNames = (listed: readonly RequestedColumn[]) => listed.map(({ name }) => name);
  const features = columns ? getNames(columns) : ['first_column', 'second_column'];
  return [...new Set([...features, ...(labelColumns.length > 0 ? getNames(labelColumns) : ['label'])])];
}

/** A class can be named anything, and an archive's entry must not lead out of its folder. */
const toFolderName = (label: string) => label.replace(/[\\/:*?"<>|\p{Cc}]|^\.+/gu, '_');

/** A file to fill in, or for images an archive of empty folders. */
export async function buildTemplate(request: DataRequest): Promise<{ name: string; content: string | Uint8Array }> {
  const { form, classes = ['first_label', 'second_label'], sampleRecords } = request;
  if (sampleRecords)
    return { name: 'template.jsonl', content: sampleRecords.map((record) => `${JSON.stringify(record)}\n`).join('') };
  if (form === 'images') {
    const { zipSync } = await import('fflate');
    const folders = Object.fromEntries(classes.map((label) => [`images/${toFolderName(label)}/`, new Uint8Array()]));
    return { name: 'template.zip', content: zipSync(folders) };
  }
  const names = listTemplateColumns(request);
  if (names.every((name) => escapeUntrustedCsvCell(name) === escapeCsvCell(name)))
    return { name: 'template.csv', content: `${BYTE_ORDER_MARK}${names.map(escapeCsvCell).join()}\n` };
  // In CSV, a name that looks like a formula would have to be changed, and then would not match. A workbook keeps it text.
  const { writeXlsx } = await import('hucre/xlsx');
  return { name: 'template.xlsx', content: await writeXlsx({ sheets: [{ name: 'Data', rows: [names] }] }) };
}
