const MAX_LENGTH = 400;

/** Another machine's words, made fit for an operator's terminal or log. */
export const toPrintable = (text: string) => text.slice(0, MAX_LENGTH).replace(/\p{C}/gu, ' ');
