/** Either side refuses a larger one. */
export const MAX_MESSAGE_BYTES = 2 ** 22;
