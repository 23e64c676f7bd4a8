const MAX_LENGTH = 400;

/** Shortens text from another machine and removes its control characters, so that it is safe in a terminal or a log. */
export const toPrintable = (text: string) => text.slice(0, MAX_LENGTH).replace(/\p{C}/gu, ' ');
