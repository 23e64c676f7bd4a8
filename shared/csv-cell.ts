export const escapeCsvCell = (text: string) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

/**
 * Escapes text from another party. A spreadsheet would run a cell that begins like a formula, so such a cell gets a
 * leading apostrophe.
 */
export const escapeUntrustedCsvCell = (text: string) =>
  escapeCsvCell(/^\s*[=+\-@]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text);
