export const escapeCsvCell = (text: string) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

/**
 * For words that came from someone else. A spreadsheet would run a cell that begins like a formula, unless a quote
 * comes first.
 */
export const escapeUntrustedCsvCell = (text: string) =>
  escapeCsvCell(/^\s*[=+\-@]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text);
