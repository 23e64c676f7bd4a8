/** Some tokens, and the probability of each. */
export interface TopTokens {
  readonly tokens: readonly number[];
  readonly chances: readonly number[];
}

/** The `count` likeliest tokens, best first. Ties go to the lower id. */
export function selectTopTokens(logProbs: ArrayLike<number>, count = 1): TopTokens {
  const tokens: number[] = [];
  for (let token = 0, threshold = -Infinity; token < logProbs.length; token++) {
    if (tokens.length === count && !(logProbs[token] > threshold)) continue;
    tokens.splice(tokens.findLastIndex((other) => logProbs[other] >= logProbs[token]) + 1, 0, token);
    tokens.length = Math.min(tokens.length, count);
    threshold = logProbs[tokens[tokens.length - 1]];
  }
  return { tokens, chances: tokens.map((token) => Math.exp(logProbs[token])) };
}

/**
 * Samples by inverting the distribution function, so that back ends which agree on the probabilities draw the same
 * token.
 */
export function sampleToken(logProbs: ArrayLike<number>, uniform: number): number {
  let remainingMass = uniform;
  for (let token = 0; token < logProbs.length; token++) {
    remainingMass -= Math.exp(logProbs[token]);
    if (remainingMass <= 0) return token;
  }
  return selectTopTokens(logProbs).tokens[0];
}
